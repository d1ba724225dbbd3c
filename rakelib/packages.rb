# frozen_string_literal: true

require "fileutils"
require "rubygems/package"

# Builds the gems into pkg/, and returns their paths.
module Packages
  class << self
    def source = build(specification)

    # Holds the library that `rake compile` made for each of +rubies+.
    def native(rubies)
      oldest, newest = rubies.minmax_by(&:version)
      spec = specification
      spec.platform = host_platform
      spec.required_ruby_version = [">= #{oldest.minor}", "< #{newest.minor.succ}.dev"]
      spec.extensions = []
      spec.requirements = []
      spec.files = spec.files.grep_v(%r{\A(ext/|Cargo\.)}) +
                   rubies.map { "lib/telekinesis/#{_1.minor}/telekinesis.#{RbConfig::CONFIG.fetch("DLEXT")}" }
      build(spec)
    end

    private

    def specification = Gem::Specification.load("telekinesis.gemspec").dup

    # The Bundler that comes with Ruby 3.1 cannot install a gem for "linux-gnu". macOS names no release.
    def host_platform
      local = Gem::Platform.local
      [local.cpu, local.os, *("musl" if local.version == "musl")].join("-")
    end

    def build(spec)
      FileUtils.mkdir_p("pkg")
      Gem::Package.build(spec, false, false, "pkg/#{spec.original_name}.gem")
    end
  end
end
