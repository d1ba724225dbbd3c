# frozen_string_literal: true

require_relative "relay_helper"

class MultilangChildrenTest < Minitest::Test
  include MultilangHelper
  parallelize_me!

  # Neither it nor its own child would notice a closed pipe or a TERM.
  STUBBORN = <<~RUBY
    if data.any?
      trap("TERM", "IGNORE")
      note(action: "grandchild", grandchild: spawn("sleep", "300"))
      sleep
    end
  RUBY

  {
    dies: ["exit 3", /ended during processRecords \(exit status: 3\)/],
    dies_with_its_output_held_open: ['spawn("sleep", "300"); Process.kill("KILL", $$)', /ended.*SIGKILL/],
    hangs: ["loop { puts 'still here'; sleep 0.2 }", /no answer within timeoutInSeconds/],
    writes_an_endless_line: ['loop { $stdout.write("x" * 65_536) }', /wrote a line of over 32 MiB/],
    closes_its_output: ["$stdout.reopen(File::NULL); sleep", /closed its output/],
    answers_out_of_turn: ['say(action: "status", responseFor: "initialize"); sleep', /"initialize" out of turn/]
  }.each do |name, (misdeed, message)|
    define_method(:"test_a_child_that_#{name}_is_restarted_from_the_checkpoint") do
      numbers = put([%w[key 1], %w[key 2]])
      process = host(<<~RUBY, timeoutInSeconds: (2 if name == :hangs))
        (checkpoint("#{numbers.first}"); #{misdeed}) if data.any? && first_time?
        checkpoint if data.any?
      RUBY
      wait_for_checkpoint(numbers.last)

      assert_equal %w[1 2 2], delivered.first(3)
      assert gone?(heard("processRecords").first["pid"])
      assert process.wait_for(message)
    end
  end

  def test_a_child_that_dies_on_a_quiet_shard_is_restarted
    put([%w[key held]])
    process = host
    wait_until { delivered.any? }
    process.wait_for("took")
    sleep 0.2
    Process.kill("KILL", journal.first["pid"])

    assert_equal(%w[held held], wait_until { delivered if delivered.size > 1 })
  end

  def test_no_child_outlives_a_host_that_is_killed
    assert_leaves_nothing_behind { _1.signal(:KILL) }
  end

  def test_no_child_outlives_the_host_by_leaving_its_process_group
    assert_leaves_nothing_behind("Process.setsid if data.any?\n#{STUBBORN}") { _1.signal(:KILL) }
  end

  def test_no_child_outlives_a_stop_that_runs_out_of_time
    assert_leaves_nothing_behind(shutdownGraceMillis: 200) { _1.signal(:TERM) }
  end

  def test_a_child_that_keeps_dying_fails_the_health_check_and_is_counted
    put([%w[key data]])
    process = host("exit 1 if data.any?", "--metrics-port", "0", logWarningForTaskAfterMillis: 100)

    wait_until { fetch(process, "/health").body.match?(/keeps failing: the process ended/) }
    assert_match(/^telekinesis_processor_errors_total\S* [1-9]/, fetch(process, "/metrics").body)
  end

  def test_a_child_can_checkpoint_after_ctrl_c_reaches_the_whole_group
    number, = put([%w[key data]])
    process = host('checkpoint if action == "shutdownRequested"')
    wait_until { delivered.any? }
    Process.kill("INT", -process.pid)

    assert_predicate process, :success?, process.output
    assert_equal number, checkpoint
  end

  def test_a_child_may_exit_without_answering_the_last_action
    process = host('exit if action == "leaseLost"')
    wait_until { journal.any? }
    stop_cleanly(process)

    refute_match(/ERROR|WARN/, process.stderr)
  end

  private

  def assert_leaves_nothing_behind(script = STUBBORN, **keys)
    put([%w[key data]])
    process = host(script, **keys)
    pids = wait_until { heard("grandchild").first }.values_at("pid", "grandchild")
    refute(pids.any? { gone?(_1) })
    yield process

    wait_until { pids.all? { gone?(_1) } }
    assert_equal "TRIM_HORIZON", checkpoint
  end
end
