# frozen_string_literal: true

require_relative "install_case"

# Run by `rake test:native`.
class PrecompiledTest < InstallCase
  GEM = File.expand_path(ENV.fetch("NATIVE_GEM"), ROOT)

  def setup
    super
    @env["PATH"] = File.join(@home, "no-programs")
  end

  Rubies.all.each do |ruby|
    define_method("test_gem_install_on_ruby_#{ruby.minor}") do
      @ruby = ruby.path
      gem_install(GEM)

      assert_round_trip
    end

    # Bundler hides the libraries that a Ruby ships as ordinary gems, so this also shows an undeclared dependency.
    define_method("test_a_vendored_gem_on_ruby_#{ruby.minor}") do
      @ruby = ruby.path
      FileUtils.cp(GEM, FileUtils.mkdir_p(File.join(@home, "vendor/cache")).first)
      bundle_install(%(source "#{closed_endpoint}"\ngem "telekinesis", "~> 4.0"), "--local")

      assert_round_trip("-rbundler/setup")
    end
  end
end
