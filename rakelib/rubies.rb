# frozen_string_literal: true

require "rbconfig"

# The Rubies on this machine that the gem supports, one for each minor version.
module Rubies
  PREFIXES = %w[
    tmp/rubies/* /opt/rubies/* ~/.rubies/* ~/.rbenv/versions/* ~/.rvm/rubies/* ~/.asdf/installs/ruby/*
    ~/.local/share/mise/installs/ruby/*
  ].freeze
  SUPPORTED = Gem::Specification.load(File.expand_path("../telekinesis.gemspec", __dir__)).required_ruby_version
  # Left as they are, these would make another Ruby load this one's gems.
  OWN_GEMS = { "GEM_HOME" => nil, "GEM_PATH" => nil, "RUBYLIB" => nil, "RUBYOPT" => nil }.freeze

  Ruby = Struct.new(:path, :version) do
    def minor = version.segments.first(2).join(".")
    def current? = path == RbConfig.ruby

    # The arguments of Kernel#system that run this Ruby's own rake.
    def rake(*tasks) = [current? ? {} : OWN_GEMS, path, "-rrake", "-e", "Rake.application.run", *tasks]
  end

  class << self
    # Those whose executables RUBIES lists or, without it, those on PATH and in the version managers' directories.
    # The running Ruby comes last, so that cargo's output is left fit for it.
    def all
      @all ||= begin
        found = ENV.key?("RUBIES") ? named : installed
        found.uniq(&:minor).sort_by { [_1.current? ? 1 : 0, _1.version] }
      end
    end

    private

    def named = ENV.fetch("RUBIES").split.map { identify(_1) or abort "RUBIES: #{_1} is not a CRuby #{SUPPORTED}" }

    def installed
      on_path = ENV.fetch("PATH").split(File::PATH_SEPARATOR).map { File.join(_1, "ruby") }
      managed = Dir.glob(PREFIXES.map { File.expand_path("#{_1}/bin/ruby") })
      [RbConfig.ruby, *on_path, *managed].select { File.executable?(_1) }.filter_map { identify(_1) }
    end

    def identify(executable)
      script = "puts RUBY_ENGINE, RUBY_VERSION, RbConfig.ruby"
      answer = IO.popen([OWN_GEMS, executable, "-e", script], err: File::NULL, &:read)
      engine, version, path = answer.lines(chomp: true)
      ruby = Ruby.new(path, Gem::Version.new(version)) if engine == "ruby"
      ruby if ruby && SUPPORTED.satisfied_by?(ruby.version)
    rescue Errno::ENOENT
      nil
    end
  end
end
