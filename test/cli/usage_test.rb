# frozen_string_literal: true

require_relative "cli_helper"
require "telekinesis/cli"

class UsageTest < Minitest::Test
  include CliHelper

  def test_every_command_has_help_with_examples_and_every_flag_is_in_the_manual
    manual = File.read(File.expand_path("../../docs/cli.md", __dir__), encoding: "UTF-8")
    overview = cli!("--help").stdout
    Telekinesis::CLI::COMMANDS.each_key do |name|
      help = cli!(name, "--help").stdout

      assert_match(/^    #{name} /, overview)
      assert_match(/\AUsage: telekinesis #{name} .*--endpoint URL.*Examples:.*telekinesis #{name} /m, help)
      flags = help.scan(/^ {4}(?:-\w, | {4})(--[\w-]+)/).flatten
      assert_empty(flags.reject { manual.include?(_1) }) if manual.include?("## #{name}\n")
    end
    assert_equal "telekinesis #{Telekinesis::VERSION}\n", cli!("--version").stdout
  end

  def test_mistakes_get_one_line_and_a_status_of_two
    {
      %w[tial] => /did you mean tail\?/,
      %w[tail] => /STREAM is missing. See `telekinesis tail --help`/,
      %w[tail -f] => /STREAM is missing/,
      ["status", "", "--stream", "s"] => /APP is missing/,
      %w[--region r tail a] => /a command must come before --region/,
      %w[tail a b] => /unexpected argument "b"/,
      %w[tail a --folow] => /invalid option: --folow/,
      %w[tail a --from 2026-02-30] => /--from takes oldest, latest, a time such as/,
      %w[tail a --from 24] => /not "24"/,
      %w[tail a --from 1h --until 2h] => /--until must be later/,
      %w[tail a --endpoint localhost:1] => %r{--endpoint must be an http:// or https:// URL, not},
      ["tail", "\xFF"] => /not UTF-8/,
      %w[put a --key k --key-field f] => /not both/,
      %w[put a --format csv] => /invalid argument: --format csv/,
      %w[run P --stream s] => /--app is required\./,
      %w[run P --stream s --app a --processes 0] => /--processes takes 1 to/,
      %w[status a] => /--stream is required\./,
      %w[reset a --stream s] => /--to is required/,
      %w[reset a --stream s --to 2999-01-01] => /in the future/,
      %w[reset a --stream s --to 1h --failover 0] => /--failover must be a positive/
    }.each { |arguments, message| assert_refused cli(*arguments), message, status: 2 }
  end

  def test_a_failure_or_an_interrupt_while_it_loads_shows_no_backtrace
    { 'raise LoadError, "no library"' => [1, "no library\n"], "raise Interrupt" => [nil, ""] }.each do |code, outcome|
      write_file("telekinesis/cli.rb", code)
      process = spawn_process(RbConfig.ruby, "-I", scratch, COMMAND.last)

      assert_equal outcome, [process.status.exitstatus, process.stderr]
    end
  end

  def test_a_service_that_cannot_be_reached_or_lacks_the_stream_gets_one_line
    commands = [%w[tail absent], ["put", "absent", write_file("lines", "one\n")]]
    unreachable = [*commands, %w[status app --stream absent]].map { spawn_cli(*_1, "--log-level", "error") }

    commands.each { assert_refused cli(*_1, *endpoints), /stream absent: ResourceNotFound.*Check the name/ }
    unreachable.each { assert_refused _1, /NetworkError.*Check the endpoint/ }
    assert_refused cli("tail", "events", env: { "AWS_REGION" => nil }), /no AWS region.*--region/
  end
end
