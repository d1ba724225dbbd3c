# frozen_string_literal: true

require_relative "packages"
require_relative "rubies"

namespace :gem do
  desc "Build the gem that compiles when it is installed, into pkg/"
  task :source do
    ENV["SOURCE_GEM"] = Packages.source
  end

  desc "Build a precompiled gem for this platform and each Ruby found, into pkg/ (RUBIES=executables)"
  task :native do
    Rubies.all.each { sh(*_1.rake("compile")) }
    ENV["NATIVE_GEM"] = Packages.native(Rubies.all)
  end
end

namespace :test do
  desc "Install from source outside the checkout, with gem and with Bundler, and do a round trip"
  task install: %w[compile gem:source] do
    ruby "test/install/from_source.rb"
  end

  desc "Install the precompiled gem on each Ruby found, without Rust, and do a round trip (NATIVE_GEM=file)"
  task native: ENV.key?("NATIVE_GEM") ? [] : "gem:native" do
    ruby "test/install/precompiled.rb"
  end

  desc "Run the Ruby tests on each Ruby found (RUBIES=executables)"
  task :rubies do
    failed = Rubies.all.reject do |ruby|
      puts "", "==== Ruby #{ruby.version}"
      system(*ruby.rake("test"))
    end
    abort "The tests failed on Ruby #{failed.map(&:version).join(", ")}" if failed.any?
  end
end
