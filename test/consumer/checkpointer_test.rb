# frozen_string_literal: true

require_relative "consumer_case"

class CheckpointerTest < ConsumerCase
  # Runs the block inside process_records, for each batch.
  def processing(**options, &block) = kinesis.drain("events", app: "app", **options, &scripted(process_records: block))

  def test_it_takes_a_record_a_sequence_number_or_nothing
    put("1", "2", "3", "4")
    stored = []
    processing do |input|
      first, second, third = input.records
      [[first], [second.sequence_number], [third.sequence_number.to_i, 0], [first], []].each do |position|
        input.checkpointer.checkpoint(*position)
        stored << checkpoint
      end
    end

    assert_equal sequence_numbers.values_at(0, 1, 2, 2, 3), stored
  end

  def test_another_thread_checkpoints_only_the_batches_that_have_returned
    put("1", "2")
    stored = []
    processing(max_records: 1) do |input|
      Thread.new { input.checkpointer.checkpoint }.join
      stored << checkpoint
    end

    assert_equal ["TRIM_HORIZON", sequence_numbers.first], stored
  end

  def test_it_refuses_what_was_not_delivered
    put("1", "2")
    kinesis.create_stream("other", shards: 2)
    Telekinesis::Producer::SyncProducer.create(stream: "other", endpoint: kinesis).put("b", "foreign")
    refused = [[sequence_numbers.last], [sequence_numbers.first, 1], [sequence_numbers.first, -1], ["SHARD_END"], [""],
               [1.5], [1], kinesis.records("other")]
    processing(max_records: 1) do |input|
      assert_raises(ArgumentError) { input.checkpointer.checkpoint(*refused.shift) } while refused.any?
    end

    assert_equal [[], "TRIM_HORIZON"], [refused, checkpoint]
  end

  def test_a_position_from_before_the_resumption_changes_nothing
    put("1", "2")
    processing { |input| input.checkpointer.checkpoint }
    put("3")
    processing { |input| input.checkpointer.checkpoint(sequence_numbers.first) }

    assert_equal [%w[1 2 3], sequence_numbers[1]], [delivered, checkpoint]
  end

  def test_reading_resumes_in_the_middle_of_an_aggregate
    put("1", "2", "3", "4", aggregate: true)
    processing { |input| input.checkpointer.checkpoint(input.records[1]) }
    members = []
    processing { |input| members.concat(input.records) }

    assert_equal [["3", 2, true], ["4", 3, true]], members.map { [_1.data, _1.sub_sequence_number, _1.aggregated?] }
    assert_equal "#{sequence_numbers.first}/1", calls_to(:init).last
  end

  def test_a_lost_lease_refuses_the_checkpoint_and_the_records_come_again
    put("one")
    errors = []
    process = lambda do |input|
      kinesis.lose_lease("app", SHARD) if errors.empty?
      input.checkpointer.checkpoint
    rescue LeaseLostError => e
      errors << e
    end
    start(&scripted(process_records: process))
    wait_for_last_checkpoint

    assert_equal [%w[one one], [:ZOMBIE]], [delivered, calls_to(:shutdown)]
    assert_match(/Cannot checkpoint #{SHARD} of stream events/, errors.first.message)
  end

  def test_a_processor_that_crashed_or_was_shut_down_cannot_checkpoint
    put("one")
    checkpointers = []
    worker = start(&scripted(process_records: lambda { |input|
                                                raise "crash" if (checkpointers << input.checkpointer).one?
                                              }))
    wait_until { checkpointers.size == 2 }

    assert_raises(LeaseLostError) { checkpointers.first.checkpoint }
    worker.shutdown

    assert_raises(LeaseLostError) { checkpointers.last.checkpoint }
    assert_equal "TRIM_HORIZON", checkpoint
  end
end
