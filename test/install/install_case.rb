# frozen_string_literal: true

require "fileutils"
require "minitest/autorun"
require "tmpdir"
require_relative "../../rakelib/rubies"
require_relative "../support/helpers"

# Installs the gem as a user would, into a directory outside the checkout. The tests do not load the gem themselves.
class InstallCase < Minitest::Test
  include Helpers

  ROOT = File.expand_path("../..", __dir__)
  BUILD_DEADLINE = 3600
  VALUES = %w[first second third].freeze

  def setup
    @home = File.realpath(Dir.mktmpdir("telekinesis-install"))
    defer { FileUtils.rm_rf(@home) }
    @ruby = RbConfig.ruby
    @env = Rubies::OWN_GEMS.merge("GEM_HOME" => File.join(@home, "gems"), "BUNDLE_GEMFILE" => nil)
  end

  private

  def run!(*command, chdir: @home, timeout: DEADLINE)
    process = spawn_process(*command, env: @env, chdir:)
    assert_predicate process.wait(timeout:), :success?, "#{command.join(" ")}\n#{process.output}"
    process.stdout
  end

  # Not the executables on PATH, which may belong to another Ruby.
  def gem_install(file)
    run!(@ruby, "-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)", "install", "--local", "--no-document",
         "--install-dir", @env.fetch("GEM_HOME"), File.expand_path(file, ROOT), timeout: BUILD_DEADLINE)

    assert_match(/Usage/, run!(@ruby, File.join(@env.fetch("GEM_HOME"), "bin", "telekinesis"), "--help"))
  end

  def bundle_install(gemfile, *options)
    File.write(File.join(@home, "Gemfile"), gemfile)
    run!(@ruby, "-e", "load Gem.activate_bin_path('bundler', 'bundle')", "install", *options, timeout: BUILD_DEADLINE)
  end

  def assert_round_trip(*ruby_options)
    @env.update("AWS_ENDPOINT_URL_KINESIS" => kinesalite.endpoint, "AWS_ENDPOINT_URL_DYNAMODB" => dynalite.endpoint)
    stream = kinesalite.create_stream
    result = JSON.parse(run!(@ruby, *ruby_options, File.join(__dir__, "round_trip.rb"), stream, *VALUES))

    assert_equal VALUES, result["read"]
    assert_equal VALUES, kinesalite.records(stream).map(&:data)
    assert_equal [true, true], result["loaded"].map { _1.start_with?(@home) }, "Loaded #{result["loaded"]}"
  end
end
