# frozen_string_literal: true

require "forwardable"
require "securerandom"
require_relative "doc_page"
require_relative "emulator"
require_relative "fake_aws"
require_relative "fault_server"
require_relative "subprocess"
require_relative "wait"

# Methods of every test. What they start is stopped when the test ends.
module Helpers
  extend Forwardable
  include Wait

  def_delegators :Emulator, :kinesis_mock, :kinesalite, :dynalite, :moto

  def unique_name(prefix = "test") = "#{prefix}-#{SecureRandom.hex(6)}"

  def fault_server(...) = FaultServer.new(...).tap { |server| defer { server.stop } }

  def spawn_process(...) = Subprocess.new(...).tap { |process| defer { process.stop } }

  def spawn_ruby(...) = Subprocess.ruby(...).tap { |process| defer { process.stop } }

  # Returns the Subprocess once it has exited.
  def run_ruby(*arguments, timeout: DEADLINE, **options) = spawn_ruby(*arguments, **options).tap { _1.wait(timeout:) }

  # script/setup installs these for Debian's Ruby alone, so on another Ruby the test runs only if it has them too.
  def needs_gem(*names)
    missing = names.select { Gem::Specification.find_all_by_name(_1).empty? }
    skip "this Ruby has no #{missing.join(", ")}" if missing.any? && !RbConfig.ruby.start_with?("/usr/bin/")
  end

  # The environment that turns a subprocess to the emulators.
  def emulator_env(kinesis = kinesalite)
    { "AWS_ENDPOINT_URL_KINESIS" => kinesis.endpoint, "AWS_ENDPOINT_URL_DYNAMODB" => dynalite.endpoint }
  end

  # A loopback URL at which nothing listens.
  def closed_endpoint = FakeAws::CLOSED_ENDPOINT

  # Runs the block when the test ends, latest first.
  def defer(&cleanup) = (@cleanups ||= []) << cleanup

  def after_teardown
    capture_exceptions(&@cleanups.pop) while @cleanups&.any?
    super
  end
end
