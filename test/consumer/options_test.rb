# frozen_string_literal: true

require_relative "consumer_case"

class OptionsTest < ConsumerCase
  def refusal(**options) = assert_raises(ArgumentError) { worker(**options, &scripted) }.message

  def test_a_misspelt_option_is_refused_with_the_nearest_one
    assert_match(/:max_record; did you mean :max_records/, refusal(max_record: 1))
    assert_match(/did you mean :failover_time_millis/, refusal(options: { "failover_millis" => 1 }))
  end

  def test_a_wrong_value_is_refused_by_name
    { app: nil, stream: "", max_records: 10_001, failover_time_millis: 0, concurrency: 1.5, dead_letter: "file",
      initial_position_in_stream: "OLDEST", auto_checkpoint: "yes", endpoint: "localhost:4567",
      timestamp_at_initial_position_in_stream: Time.now }.each do |name, value|
      assert_match(/\A#{name}:/, refusal(name => value))
    end
    assert_match(/given twice/, refusal(max_records: 1, options: { max_records: 2 }))
    assert_match(/AT_TIMESTAMP/, refusal(initial_position_in_stream: "AT_TIMESTAMP"))
  end

  def test_blocks_are_required
    assert_raises(ArgumentError) { KCL.new(stream: "events", app: "app") }
    assert_raises(ArgumentError) { Block.new }
  end

  def test_the_old_gems_hash_with_string_keys_and_nested_options
    put("one")
    options = { "initial_position_in_stream" => "TRIM_HORIZON", "table_name" => "leases", "region_name" => "eu-west-1" }
    worker = KCL.new({ "stream" => "events", "application" => "app", "endpoint" => kinesis, "options" => options },
                     &scripted)
    worker.run(true)
    wait_until { delivered == ["one"] }

    assert worker.shutdown
    assert_equal [SHARD], kinesis.checkpoints("leases").keys
  end

  def test_options_without_effect_get_one_warning
    worker(options: { metrics_level: "NONE", validate_sequence_number_before_checkpointing: false }, &scripted)

    assert_equal 1, log.lines.size
    assert_match(/validate_sequence_number_before_checkpointing, metrics_level/, log)
  end

  def test_construction_starts_no_thread_and_inspect_shows_no_secret
    threads = Thread.list
    worker = KCL.new(stream: "s", app: "a", credentials: { access_key_id: "id", secret_access_key: "hush" }, &scripted)

    assert_empty Thread.list - threads
    refute_includes worker.inspect, "hush"
    assert_empty worker.stats
  end

  def test_latest_is_the_first_start_even_with_no_checkpoint
    put("before")
    sleep 0.002 # Start times are whole milliseconds.
    first = start(initial_position_in_stream: nil, &scripted)
    put("during")
    wait_until { delivered == ["during"] }
    first.shutdown
    put("between")
    calls.clear
    start(initial_position_in_stream: "TRIM_HORIZON", &scripted)
    wait_until { delivered.any? }

    assert_equal %w[during between], delivered
    assert_match(/has not checkpointed.*auto_checkpoint:/, log)
  end

  def test_a_time_is_a_starting_point
    put("before")
    sleep 0.002
    time = Time.now
    put("after")
    start(initial_position_in_stream: time, &scripted)
    wait_until { delivered.any? }

    assert_equal ["after"], delivered
  end

  def test_empty_batches_come_only_when_asked_for
    start(call_process_records_even_for_empty_record_list: true, &scripted)

    assert_empty(wait_until { calls_to(:process_records).first })
  end

  def test_concurrency_bounds_the_processor_threads
    kinesis.create_stream("wide", shards: 12)
    threads = Queue.new
    slow = ->(_) { (threads << Thread.current) && sleep(0.02) }
    start(stream: "wide", concurrency: 3, &scripted(init: slow))

    assert_equal 3, Array.new(12) { threads.pop }.uniq.size
  end

  def test_a_second_stream_cannot_use_the_table
    start(&scripted).tap { wait_until { calls.any? } }.shutdown
    kinesis.create_stream("other")
    error = assert_raises(StreamMismatchError) { worker(stream: "other", &scripted).run }

    assert_match(%r{table app does not belong to stream other: .*stream/events.*own app name}, error.message)
  end
end
