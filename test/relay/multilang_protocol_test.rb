# frozen_string_literal: true

require_relative "relay_helper"

class MultilangProtocolTest < Minitest::Test
  include MultilangHelper
  parallelize_me!

  def transcript = journal.map { _1.except("pid") }

  def test_a_whole_conversation_on_a_table_that_the_java_daemon_left
    done, number = put([%w[key done], %w[key data]])
    dynalite.create_table(app)
    dynalite.put_item(app, leaseKey: { S: SHARD }, checkpoint: { S: done }, checkpointSubSequenceNumber: { N: "0" },
                           leaseCounter: { N: "7" }, ownerSwitchesSinceCheckpoint: { N: "0" })
    process = host('checkpoint(message.dig("records", 0, "sequenceNumber"), subSequenceNumber: 0) if data.any?')
    wait_for_checkpoint(number)
    stop_cleanly(process)

    lines = transcript
    assert_kind_of Integer, lines.dig(1, "records", 0).delete("approximateArrivalTimestamp")
    record = { "action" => "record", "data" => "ZGF0YQ==", "partitionKey" => "key", "sequenceNumber" => number,
               "subSequenceNumber" => 0 }
    assert_equal [{ "action" => "initialize", "shardId" => SHARD, "sequenceNumber" => done, "subSequenceNumber" => 0 },
                  { "action" => "processRecords", "millisBehindLatest" => 0, "records" => [record] },
                  { "action" => "checkpoint", "sequenceNumber" => number, "subSequenceNumber" => 0, "error" => nil },
                  { "action" => "shutdownRequested" }, { "action" => "leaseLost" }, { "action" => "exit" }], lines
  end

  def test_checkpoints_are_refused_under_the_names_of_the_kcls_exceptions
    number, = put([%w[key data]])
    process = host(<<~RUBY)
      checkpoint if %w[initialize leaseLost].include?(action)
      ["#{number.to_i + 1}", "abc", 5, "SHARD_END", "TRIM_HORIZON"].each { checkpoint(_1) } if data.any?
    RUBY
    wait_until { heard("checkpoint").size == 6 }
    stop_cleanly(process)

    assert_equal(["InvalidStateException", *["IllegalArgumentException"] * 4, nil, "InvalidStateException"],
                 heard("checkpoint").map { _1["error"] })
    assert_equal "TRIM_HORIZON", checkpoint
  end

  def test_a_lost_lease_refuses_the_checkpoint_and_is_announced
    put([%w[key data]])
    host(<<~RUBY, failoverTimeMillis: 3000)
      (sleep 0.02 until File.exist?("#{scratch}/go"); checkpoint) if data.any?
    RUBY
    wait_until { delivered.any? }
    steal_lease
    write_file("go", "")
    wait_until { heard("exit").any? }

    assert_equal(%w[initialize processRecords ShutdownException leaseLost exit],
                 journal.first(5).map { _1["error"] || _1["action"] })
  end

  def test_foreign_lines_are_tolerated_and_standard_error_is_passed_on
    values = Array.new(3) { _1.to_s * 300_000 }
    numbers = put(values.map { ["key", _1] })
    # The child fills the output pipe while the host is still writing the batch.
    process = host(<<~'RUBY')
      $stdout.write("\r\n \n\xFF\e[31m\n[\"status\",\"x\"]\n{\"action\":\"other\"}\n{\"a\":\n")
      warn "to standard error"
      if action == "initialize"
        say(action: "status", responseFor: action)
        IO.select([$stdin])
        $stdout.write("#{"x" * 500_000}\n")
        action = hear["action"]
      end
      checkpoint if action == "processRecords"
    RUBY
    wait_for_checkpoint(numbers.last)
    stop_cleanly(process)

    assert_equal values, delivered
    assert_match(/^to standard error$/, process.stderr)
    assert_includes process.stderr, "printed: \uFFFD\\e[31m"
    refute_match(/ERROR|x{1001}/, process.stderr)
  end

  def test_a_checkpoint_between_batches_is_answered_at_once
    number, = put([%w[key data]])
    host('(say(action: "status", responseFor: action); checkpoint; sleep) if data.any?')
    wait_until { heard("checkpoint").any? }

    assert_equal number, checkpoint
  end

  def test_a_checkpoint_covers_no_batch_that_the_child_has_not_read
    number, = put([%w[key data]])
    host(<<~RUBY)
      if data.any?
        say(action: "status", responseFor: action)
        IO.select([$stdin])
        say(action: "checkpoint")
        sleep
      end
    RUBY
    wait_until { delivered.any? }
    put([["key", "x" * 500_000]])

    assert_equal(number, wait_until { checkpoint[/\d+/] })
  end

  def test_the_children_of_an_ended_shard_wait_for_its_checkpoint
    put([%w[key parent]])
    kinesis.split_shard(stream)
    put([%w[key child]])
    process = host('checkpoint("SHARD_END") if action == "shardEnded" && !first_time?')
    wait_until { delivered.include?("child") }

    assert_equal(%w[initialize processRecords shardEnded shardEnded checkpoint exit],
                 journal.first(6).map { _1["error"] || _1["action"] })
    assert_match(/is stalled/, process.stderr)
  end

  def test_empty_batches_come_when_asked_for
    host(callProcessRecordsEvenForEmptyRecordList: "True")

    assert_empty wait_until { heard("processRecords").first }.fetch("records")
  end

  # That library needs a string for each field of a record, a `reason`, a `checkpoint`, and no `error` unless it failed.
  def test_the_dialect_of_aws_kcl_for_crystal
    number, = put([%w[key data]])
    process = host("checkpoint if data.any?", processingLanguage: "crystal")
    wait_for_checkpoint(number)
    stop_cleanly(process)

    assert_equal [{ "action" => "record", "data" => "ZGF0YQ==", "partitionKey" => "key", "sequenceNumber" => number }],
                 transcript[1]["records"]
    assert_equal({ "checkpoint" => "" }, transcript[2].slice("checkpoint", "error"))
    assert_equal [{ "action" => "shutdownRequested", "reason" => "REQUESTED" },
                  { "action" => "shutdown", "reason" => "ZOMBIE" }], transcript[3, 2]
  end

  def test_a_checkpoint_under_its_earliest_name_goes_no_further_than_it_says
    numbers = put([%w[key 1], %w[key 2]])
    host("checkpoint(checkpoint: '#{numbers.first}') if data.any?", "--protocol", "1")
    wait_until { heard("checkpoint").any? }

    assert_equal [numbers.first] * 2, [checkpoint, heard("checkpoint").first["checkpoint"]]
  end
end
