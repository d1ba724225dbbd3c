# frozen_string_literal: true

require "fileutils"
require "rbconfig"
require "shellwords"

# Builds the native library for the running Ruby. `rake compile` and `gem install` both come here.
module CargoBuild
  ROOT = File.expand_path("../..", __dir__)
  LIBRARY = "telekinesis/#{RUBY_VERSION[/\d+\.\d+/]}/telekinesis.#{RbConfig::CONFIG.fetch("DLEXT")}".freeze
  ARTIFACT = "release/libtelekinesis.#{RUBY_PLATFORM.include?("darwin") ? "dylib" : "so"}".freeze

  class << self
    # Puts the library under +lib_dir+. CARGO_TARGET_DIR takes precedence over +target_dir+.
    def install(lib_dir, target_dir: File.join(ROOT, "target"))
      target_dir = File.expand_path(ENV.fetch("CARGO_TARGET_DIR", target_dir))
      # RubyGems sets SOURCE_DATE_EPOCH anew for each install, which would rebuild the TLS library and all above it.
      env = bindings_environment.merge("CARGO_TARGET_DIR" => target_dir, "SOURCE_DATE_EPOCH" => nil)
      built = system(env, "cargo", "build", "--release", "--locked", "--workspace", chdir: ROOT)
      abort "telekinesis needs Rust to build, and cargo is not on PATH. See https://rustup.rs" if built.nil?
      abort "telekinesis did not build: see cargo's output above. It needs a C compiler and libclang." unless built

      replace(File.join(lib_dir, LIBRARY), with: File.join(target_dir, ARTIFACT))
    end

    # As +install+, but leaves none of cargo's output in the installed gem.
    def install_and_clean(lib_dir)
      scratch = File.join(__dir__, "target")
      install(lib_dir, target_dir: scratch)
    ensure
      FileUtils.rm_rf(scratch)
    end

    private

    # rb-sys generates its bindings from $RUBY, and again whenever one of these variables changes.
    def bindings_environment
      env = { "RUBY" => RbConfig.ruby, "RUBY_ROOT" => nil, "RUBY_VERSION" => nil }
      return env if RUBY_VERSION < "3.4"

      fallback_headers = ["-idirafter", File.join(__dir__, "include")].shelljoin
      env.merge("BINDGEN_EXTRA_CLANG_ARGS" => "#{ENV.fetch("BINDGEN_EXTRA_CLANG_ARGS", nil)} #{fallback_headers}")
    end

    # Writing over a library crashes the processes that have it loaded; renaming over it does not.
    def replace(path, with:)
      return if File.exist?(path) && FileUtils.identical?(path, with)

      FileUtils.mkdir_p(File.dirname(path))
      FileUtils.cp(with, draft = "#{path}.#{Process.pid}")
      File.rename(draft, path)
    end
  end
end
