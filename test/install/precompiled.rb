# frozen_string_literal: true

require_relative "install_case"

# Run by `rake test:native`.
class PrecompiledTest < InstallCase
  Rubies.all.each do |ruby|
    define_method("test_ruby_#{ruby.minor}_needs_no_build_tools") do
      @ruby = ruby.path
      @env["PATH"] = File.join(@home, "no-programs")
      gem_install(ENV.fetch("NATIVE_GEM"))

      assert_round_trip

      # Bundler hides the libraries that a Ruby ships as ordinary gems, so this shows an undeclared dependency.
      bundle_install(%(gem "telekinesis"), "--local")

      assert_round_trip("-rbundler/setup")
    end
  end
end
