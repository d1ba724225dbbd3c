# frozen_string_literal: true

require_relative "consumer_case"
require "digest"

class ProcessorTest < ConsumerCase
  CHECKPOINT = ->(input) { input.checkpointer.checkpoint }

  def test_a_record_answers_everything_and_outlives_its_call
    put("é\xFF".b, key: "clé")
    records = []
    kinesis.drain("events") { Block.new { records.concat(_1) } }
    GC.start
    record = records.first

    assert_equal ["é\xFF".b, Encoding::BINARY], [record.data, record.data.encoding]
    assert_equal ["é\xFF", "clé", SHARD], [record.text, record.partition_key, record.shard_id]
    assert_equal [0, nil, false], [record.sub_sequence_number, record.explicit_hash_key, record.aggregated?]
    assert_in_delta Time.now, record.approximate_arrival_timestamp, 600
    assert_equal kinesis.records("events"), records.map(&:dup)
    assert_equal sequence_numbers, [record.to_h.fetch(:sequence_number)]
    refute_includes record.inspect, "\\xFF"
  end

  # The Java KCL drops such an aggregate.
  def test_the_members_of_an_aggregate_are_delivered_whatever_shard_their_keys_belong_to
    keys = [*"a".."z"]
    message = keys.map.with_index { |key, index| "\x0A\x01#{key}\x1A\x05\x08#{index.chr}\x1A\x01#{key}" }.join
    kinesis.create_stream("wide", shards: 4)
    kinesis.put("wide", "key", "\xF3\x89\x9A\xC2".b + message + Digest::MD5.digest(message))
    kinesis.drain("wide", &scripted)

    assert_equal keys, delivered
  end

  def test_a_stop_and_a_restart_repeat_nothing
    put("one", "two")
    first = start(&scripted(shutdown: CHECKPOINT))
    wait_until { delivered.size == 2 }

    assert first.shutdown
    put("three")
    start(&scripted)
    wait_until { delivered.size == 3 }

    assert_equal [[:init, "TRIM_HORIZON"], [:process_records, %w[one two]], %i[shutdown REQUESTED],
                  [:init, sequence_numbers[1]], [:process_records, ["three"]]], calls
    assert_empty log
  end

  def test_init_and_shutdown_may_be_absent_or_take_no_argument
    put("one")
    seen = []
    bare = Class.new { define_method(:process_records) { |input| seen << input.shard_id } }
    plain = Class.new(BaseProcessor) { %i[init shutdown].each { |name| define_method(name) { seen << name } } }
    [bare, plain].each { |processor| kinesis.drain("events") { processor.new } }

    assert_equal [SHARD, :init, :shutdown], seen
  end

  def test_a_block_is_checkpointed_only_if_it_cannot_do_so_itself
    put("one")
    { "one" => proc { |_records| 1 }, "lambda" => ->(_records) { 1 }, "numbered" => proc { _1 },
      "two" => proc { |_records, _checkpointer = nil| 1 }, "rest" => proc { |*| 1 } }.each do |app, block|
      kinesis.drain("events", app:) { Block.new(&block) }
      expected = %w[two rest].include?(app) ? "TRIM_HORIZON" : sequence_numbers.last

      assert_equal({ SHARD => expected }, kinesis.checkpoints(app), app)
    end
  end

  def test_a_batch_that_raises_anything_comes_again_to_a_new_processor
    put("1", "2", "3", "4")
    errors = [RuntimeError.new("first\nline"), NoMemoryError.new("second")]
    process = ->(input) { raise errors.shift if input.records.first.data == "3" && errors.any? }
    start(max_records: 1, auto_checkpoint: true, &scripted(process_records: process))
    wait_for_last_checkpoint

    assert_equal %w[1 2 3 3 3 4], delivered
    assert_equal ["TRIM_HORIZON", sequence_numbers[1], sequence_numbers[1]], calls_to(:init)
    assert_equal %i[ZOMBIE ZOMBIE], calls_to(:shutdown)
    assert_match(/#{SHARD} of stream events .* RuntimeError: first\\nline\n\tfrom #{__FILE__}/, log)
  end

  def test_a_failing_block_or_init_and_a_killed_thread_are_crashes_too
    put("one")
    mishaps = [-> { raise "no processor" }, -> {}, scripted(init: ->(_) { raise "no init" }),
               scripted(process_records: ->(_) { Thread.exit })]
    start(auto_checkpoint: true) { (mishaps.shift || scripted).call }
    wait_for_last_checkpoint

    assert_equal %w[one one], delivered
    ["no processor", "must return a processor", "no init", "was killed"].each { |cause| wait_until { log[cause] } }
  end

  def test_exit_in_a_processor_stops_the_worker_and_skips_nothing
    put("one")
    error = assert_raises(SystemExit) do
      worker(auto_checkpoint: true, &scripted(process_records: lambda { |_|
                                                                 exit 3
                                                               })).run
    end

    assert_equal [3, "TRIM_HORIZON"], [error.status, checkpoint]
  end

  def test_dead_letters_are_the_records_that_fail_alone
    put(*%w[1 bad 3 4 worse 6])
    dead = []
    done = []
    start(dead_letter: ->(record, error) { dead << [record.data, error.class] }, max_attempts: 2) do
      Block.new { |records, _| done.concat(records.map { Integer(_1.data) }) }
    end
    wait_for_last_checkpoint

    assert_equal [["bad", ArgumentError], ["worse", ArgumentError]], dead
    assert_equal [1, 3, 4, 6], done
  end

  def test_a_bad_record_deep_in_a_page_gets_no_more_attempts_than_any_other
    put(*Array.new(1000) { _1 == 900 ? "bad" : "1" })
    failures = 0
    start(dead_letter: proc {}, max_attempts: 3) do
      Block.new { |records| raise "bad #{failures += 1}" if records.map(&:data).include?("bad") }
    end
    wait_for_last_checkpoint

    # Ten halvings find one record in a thousand.
    assert_includes 4..(3 + 10), failures
  end

  def test_narrowing_repeats_nothing_that_the_processor_checkpointed
    put(*%w[1 2 bad 4 5 worse 7])
    dead = []
    done = []
    start(dead_letter: ->(record, _) { dead << record.data }, max_attempts: 1) do
      Block.new { |records, checkpointer| records.each { (done << Integer(_1.data)) && checkpointer.checkpoint(_1) } }
    end
    wait_for_last_checkpoint

    assert_equal [%w[bad worse], [1, 2, 4, 5, 7]], [dead, done]
  end

  def test_a_dead_letter_handler_that_raises_skips_nothing
    put("one")
    refusals = 0
    start(dead_letter: ->(_, error) { (refusals += 1) && raise(error) }, max_attempts: 1,
          &scripted(process_records: ->(_) { raise IOError if refusals < 3 }))
    wait_for_last_checkpoint

    assert_equal ["one"] * 4, delivered
  end

  def test_children_wait_until_the_parents_last_record_is_checkpointed
    put("parent")
    kinesis.split_shard("events")
    put("child")
    flush = ->(input) { input.checkpointer.checkpoint if input.shard_end? && input.records.empty? }
    worker = start(&scripted(process_records: flush))
    wait_until { worker.stats.dig(SHARD, :stall) }
    wait_until { delivered.size == 2 }

    assert_equal [[:process_records, ["parent"]], %i[shutdown TERMINATE], [:process_records, []],
                  %i[shutdown TERMINATE]], calls[1, 4]
    assert_match(/stalled: it has ended.*:TERMINATE, or set auto_checkpoint/, log)
  end

  def test_a_hung_processor_is_reported_while_others_go_on
    kinesis.split_shard("events")
    put("stuck", key: "a")
    gate = Queue.new
    worker = start(log_warning_for_task_after_millis: 50,
                   &scripted(process_records: ->(input) { gate.pop if input.records.first.data == "stuck" }))
    stuck = wait_until { worker.stats.find { |_, shard| shard[:state] == :processing && shard[:stall] } }
    put("free", key: "b")
    wait_until { delivered.size == 2 }

    wait_until { log["#{stuck.first} of stream events is stalled: process_records has been running"] }
    refute worker.shutdown(timeout: 0.05)
  ensure
    gate&.close
  end

  def test_stats_show_each_shards_progress
    put("one", "two")
    worker = start(auto_checkpoint: true, &scripted)
    last = sequence_numbers.last
    expected = { SHARD => { state: :reading, position: last, checkpoint: last, lag: 0.0, records: 2, stall: nil } }

    assert(wait_until { worker.stats == expected })
  end

  def test_shutdown_from_a_processor_only_asks
    put("one")
    answers = []
    worker = worker(&scripted(process_records: ->(_) { answers << worker.shutdown }))

    assert_nil worker.run
    assert_equal [[nil], [:REQUESTED]], [answers, calls_to(:shutdown)]
    assert_raises(Telekinesis::Error) { worker.run }
  end

  def test_a_shutdown_that_comes_before_run_is_not_lost
    worker = worker(&scripted)

    assert worker.shutdown
    assert_nil worker.run
  end

  def test_an_expired_checkpoint_is_reported
    put("one")
    kinesis.drain("events", app: "app", auto_checkpoint: true, &scripted)
    put("two")
    kinesis.expire("events")
    put("three")
    kinesis.drain("events", app: "app", &scripted)

    assert_equal %w[one three], delivered
    assert_match(/ERROR.*data may be lost from #{SHARD}/, log)
  end
end
