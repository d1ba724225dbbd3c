# frozen_string_literal: true

require_relative "../test_helper"
require_relative "screen"
require "net/http"
require "tmpdir"

# Runs the real executable.
module CliHelper
  COMMAND = [RbConfig.ruby, "-I", Subprocess::LIB, File.expand_path("../../exe/telekinesis", __dir__)].freeze

  def spawn_cli(*arguments, **options) = spawn_process(*COMMAND, *arguments, **options)

  # Returns the Subprocess once it has exited.
  def cli(*arguments, input: "", **options)
    process = spawn_cli(*arguments, **options)
    process.stdin.binmode.write(input)
    process.tap(&:wait)
  end

  # As +cli+, for a command that must succeed.
  def cli!(...) = cli(...).tap { |process| assert_predicate process, :success?, process.output }

  # Runs a command on a pseudo-terminal, and returns its Screen.
  def on_terminal(*arguments, **options)
    screen = Screen.new(*COMMAND, *arguments, **options)
    defer { screen.close }
    screen
  end

  def endpoints(kinesis = kinesalite)
    ["--kinesis-endpoint", kinesis.endpoint, "--dynamodb-endpoint", dynalite.endpoint]
  end

  def scratch = @scratch ||= Dir.mktmpdir.tap { |directory| defer { FileUtils.rm_rf(directory) } }

  def write_file(name, content)
    path = File.join(scratch, name)
    FileUtils.mkdir_p(File.dirname(path))
    File.binwrite(path, content)
    path
  end

  # Asks the metrics server of a command that was given `--metrics-port 0`.
  def fetch(process, path) = Net::HTTP.get_response(URI("#{process.wait_for(/health on (\S+)\n/)[1]}#{path}"))

  def assert_refused(process, message, status: 1)
    assert_equal status, process.status.exitstatus, process.output
    assert_empty process.stdout
    assert_match(/\Atelekinesis: [^\n]*\n\z/, process.stderr)
    assert_match message, process.stderr
  end
end
