# frozen_string_literal: true

require "rbs"
require "rbs/cli"

# Compares sig/ with what lib/ defines once loaded, so that generated and native methods count too.
class SignatureCheck
  LIB = File.expand_path("../lib", __dir__)
  SIG = File.expand_path("../sig", __dir__)
  # The standard libraries whose types the signatures may name.
  LIBRARIES = %w[forwardable json logger monitor optparse pathname set time uri].freeze
  Members = RBS::AST::Members

  def initialize
    loader = RBS::EnvironmentLoader.new(core_root: nil).tap { _1.add(path: Pathname(SIG)) }
    @signatures = RBS::Environment.from_loader(loader).class_decls.to_h do |name, entry|
      [name.to_s.delete_prefix("::"), entry.decls.flat_map { _1.decl.members }.flat_map { method_names(_1) }]
    end
    Dir.glob(["#{LIB}/*.rb", "#{LIB}/*/**/*.rb"]).sort_by { _1.count("/") }.each { require _1 }
    @modules = ObjectSpace.each_object(Module).to_h { [Module.instance_method(:name).bind_call(_1), _1] }
  end

  # What `rbs validate` does; Debian gives that executable another name.
  def self.validate
    arguments = [*LIBRARIES.flat_map { ["-r", _1] }, "-I", SIG, "validate", "--silent"]
    RBS::CLI.new(stdout: $stdout, stderr: $stderr).run(arguments)
  end

  def problems = missing.map { "#{_1} has no signature" } + stale.map { "#{_1} has a signature but does not exist" }

  private

  def missing
    @modules.select { |name, _| name&.match?(/\ATelekinesis(::|\z)/) }.flat_map do |name, mod|
      next(ours?(Object.const_source_location(name)) ? name : []) unless @signatures.key?(name)

      (public_methods_of(mod) - @signatures[name]).map { "#{name}#{_1}" }
    end
  end

  def stale
    @signatures.select { |name, _| name.start_with?("Telekinesis") }.flat_map do |name, methods|
      next name unless (mod = @modules[name])

      methods.reject { defines?(_1.start_with?(".") ? mod.singleton_class : mod, _1[1..]) }.map { "#{name}#{_1}" }
    end
  end

  def public_methods_of(mod)
    { "#" => mod, "." => mod.singleton_class }.flat_map do |mark, owner|
      names = owner.public_instance_methods(false) | (owner.private_instance_methods(false) & [:initialize])
      names.select { ours?(owner.instance_method(_1).source_location) }.map { "#{mark}#{_1}" }
    end
  end

  def method_names(member)
    names = case member
            when Members::MethodDefinition, Members::AttrReader then [member.name]
            when Members::AttrWriter then ["#{member.name}="]
            when Members::AttrAccessor then [member.name, "#{member.name}="]
            when Members::Alias then [member.new_name]
            else return []
            end
    { instance: %w[#], singleton: %w[.], singleton_instance: %w[# .] }.fetch(member.kind).product(names).map(&:join)
  end

  def defines?(owner, name) = owner.method_defined?(name) || owner.private_method_defined?(name)

  def ours?(location) = location&.first&.start_with?(LIB)
end

if $PROGRAM_NAME == __FILE__
  SignatureCheck.validate
  problems = SignatureCheck.new.problems
  abort problems.sort.join("\n") if problems.any?
end
