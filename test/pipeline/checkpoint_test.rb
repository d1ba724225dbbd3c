# frozen_string_literal: true

require_relative "pipeline_case"

class CheckpointTest < Minitest::Test
  include PipelineCase

  SHARD = "shardId-000000000000"

  class ToPair < Pipeline::Destination
    def write(record) = push([record.partition_key, record.data])
  end

  def setup
    @kinesis = Telekinesis::Testing::Backend.new
    @kinesis.create_stream("raw")
    @producer = Telekinesis::Producer::SyncProducer.create(stream: "raw", endpoint: @kinesis)
  end

  def test_no_checkpoint_is_ever_ahead_of_any_path_through_a_diamond
    @kinesis.split_shard("raw")
    seen = []
    stored = []
    # The checkpoints are read first: whatever they cover must have come by all three paths.
    audit = -> { stored << [@kinesis.checkpoints("etl"), seen.size] }
    pipeline = start(raw: raw(:short, :long, :out), short: tapping(:out), long: buffer(:longer), longer: buffer(:out),
                     out: buffer(into: seen, on_flush: audit))
    20.times do |round|
      put((round * 200)...((round + 1) * 200))
      wait_until { seen.size > round * 600 }
    end
    wait_until { all_checkpointed? }
    pipeline.stop
    audit.call

    records = @kinesis.records("raw")
    stored.each do |checkpoints, size|
      covered = records.select { _1.sequence_number.to_i <= checkpoints[_1.shard_id].to_i }
      arrivals = seen.first(size).map(&:text).tally

      assert_empty(covered.reject { arrivals[_1.text] == 3 })
    end
    assert_equal 12_000, seen.size
  end

  def test_a_checkpoint_waits_for_the_slowest_branch_and_leaves_other_steps_alone
    put(1..3)
    held = gate
    unrelated = []
    start(raw: raw(:quick, :slow), quick: buffer(into: quick = []), slow: buffer(on_flush: -> { held.pop }),
          other: items(Enumerator.new { |out| (out << 1) && sleep }, :apart), apart: buffer(into: unrelated))
    wait_until { held.num_waiting == 1 }

    assert_equal "TRIM_HORIZON", checkpoint
    held.close
    wait_until { all_checkpointed? }

    assert_equal [3, []], [quick.size, unrelated]
  end

  def test_two_streams_that_share_a_step_checkpoint_apart
    @kinesis.create_stream("more")
    last = @kinesis.put("more", "key", "more").sequence_number
    put(1..3)
    start(raw: raw(:out), more: raw(:out, stream: "more", app: "etl-more"), ended: items([0], :out),
          out: buffer(into: seen = []))
    wait_until { all_checkpointed? && @kinesis.checkpoints("etl-more")[SHARD] == last }

    assert_equal 4, seen.grep(Telekinesis::Consumer::Record).size
  end

  def test_a_stop_inside_a_batch_checkpoints_exactly_what_went_in
    put(1..5000)
    seen = []
    pipeline = start(raw: raw(:slow, checkpoint_every: 600), out: buffer(into: seen),
                     slow: { **tapping(:out) { sleep 0.01 }, queue_size: 10 })
    wait_until { pipeline.stats.dig(:slow, :count) > 5 }
    pipeline.stop

    assert_operator seen.size, :<, 5000
    assert_equal seen.last.sequence_number, checkpoint
    start(raw: raw(:out), out: buffer(into: seen))
    wait_until { all_checkpointed? }

    assert_equal @kinesis.records("raw").map(&:text), seen.map(&:text)
    assert_empty log
  end

  def test_a_stop_checkpoints_after_a_flush_that_outlasts_the_consumers_own_patience
    put(1..3)
    pipeline = start(raw: raw(:out, checkpoint_every: 600, shutdown_grace_millis: 1),
                     out: buffer(on_flush: -> { sleep 0.2 }))
    wait_until { pipeline.stats.dig(:out, :count) == 3 }
    pipeline.stop

    assert_predicate self, :all_checkpointed?
    assert_empty log
  end

  def test_a_shard_is_flushed_before_its_children_are_read
    put(1..3)
    @kinesis.split_shard("raw")
    put(4..6)
    flushed = []
    flushed_before_child = []
    pipeline = start(raw: raw(:out, :watch, checkpoint_every: 600), out: buffer(into: flushed),
                     watch: tapping { flushed_before_child << flushed.size if _1.shard_id != SHARD })
    wait_until { flushed_before_child.size == 3 }
    pipeline.stop

    assert_equal [3, 3, 3], flushed_before_child
    assert_predicate self, :all_checkpointed?
    assert_empty log
  end

  def test_a_hand_off_flushes_first_and_repeats_nothing
    @kinesis.split_shard("raw")
    put(1..100)
    old, new = Array.new(2) { [] }
    first = start(raw: raw(:out, checkpoint_every: 600), out: buffer(into: old))
    wait_until { first.stats.dig(:out, :count) == 100 }
    second = nil
    Telekinesis::Testing.wait_for("consumer.lease_lost", reason: "handed_off") do
      second = start(raw: raw(:out, checkpoint_every: 600), out: buffer(into: new))
    end

    assert_equal 100, old.size
    put(101..200)
    wait_until { [first, second].sum { _1.stats.dig(:out, :count) } >= 200 }
    [first, second].each(&:stop)

    assert_equal [*1..200], (old + new).map { _1.text.to_i }.sort
    refute_empty new
  end

  def test_a_lost_lease_is_read_again_and_the_pipeline_goes_on
    put([1])
    losses = [SHARD]
    lose = -> { losses.pop&.then { @kinesis.lose_lease("etl", _1) } }
    pipeline = start(raw: raw(:out), out: buffer(into: seen = [], on_flush: lose))
    wait_until { all_checkpointed? }
    pipeline.stop

    assert_equal %w[1 1], seen.map(&:text)
  end

  def test_after_a_failure_nothing_more_is_checkpointed_and_the_lease_is_free
    [tapping { raise IOError if @armed }, buffer(on_flush: -> { raise IOError if @armed })].each do |step|
      @armed = false
      put(1..3)
      pipeline = start(raw: raw(:fine, :bad), fine: buffer, bad: step)
      wait_until { all_checkpointed? }
      before = checkpoint
      @armed = true
      ending = Telekinesis::Testing.wait_for("consumer.lease_lost") do
        put(4..3000)
        assert_equal :bad, assert_raises(IOError) { pipeline.join }.step
      end

      assert_equal [before, "stopped"], [checkpoint, ending.payload[:reason]]
    end
    refute_includes log, "auto_checkpoint"
  end

  def test_a_failure_at_the_end_of_a_shard_leaves_it_unfinished
    put(1..3)
    @kinesis.split_shard("raw")
    pipeline = start(raw: raw(:out, checkpoint_every: 600), out: buffer(on_flush: -> { raise IOError }))

    assert_raises(IOError) { pipeline.join }
    assert_equal({ SHARD => "TRIM_HORIZON" }, @kinesis.checkpoints("etl"))
  end

  def test_a_subclass_of_the_source_that_raises_fails_the_pipeline
    put(1..3)
    picky = Class.new(Pipeline::KinesisSource) { def each = super { _1.text == "2" ? raise(IOError) : yield(_1) } }
    pipeline = start(raw: { **raw(:out, checkpoint_every: 600), class: picky }, out: buffer)

    assert_equal :raw, assert_raises(IOError) { pipeline.join }.step
    assert_equal "TRIM_HORIZON", checkpoint
  end

  def test_a_missing_source_stream_fails_the_pipeline
    pipeline = start(raw: raw(:out, stream: "absent"), out: tapping)

    assert_match(/\Astep raw: .*absent/, assert_raises(Telekinesis::Aws::KinesisError) { pipeline.join }.message)
  end

  def test_a_checkpoint_waits_until_the_destination_stream_has_confirmed
    @kinesis.create_stream("clean")
    put(1..3)
    @kinesis.throttle("clean") do
      Telekinesis::Testing.wait_for("producer.retry") { start_copy }

      assert_equal "TRIM_HORIZON", checkpoint
    end
    wait_until { all_checkpointed? }

    assert_equal %w[1 2 3], @kinesis.records("clean").map(&:text).sort
  end

  def test_records_that_the_destination_gives_up_are_not_checkpointed
    put([1])
    error = assert_raises(Telekinesis::Producer::DeliveryError) { start_copy.join }

    assert_equal [:clean, "TRIM_HORIZON"], [error.step, checkpoint]
  end

  def test_the_destination_takes_only_pairs
    pipeline = start(in: items(["kv"], :clean), clean:)

    assert_match(/must be a \[key, value\] pair/, assert_raises(ArgumentError) { pipeline.join }.message)
  end

  private

  def put(numbers) = @producer.put_all(numbers.map { [_1, _1] })
  def checkpoint = @kinesis.checkpoints("etl")[SHARD]
  def clean = { class: Pipeline::KinesisDestination, params: { stream: "clean", endpoint: @kinesis } }
  def start_copy = start(raw: raw(:pair), pair: { class: ToPair, next: "clean" }, clean:)

  def raw(*following, **options)
    params = { stream: "raw", app: "etl", endpoint: @kinesis, initial_position_in_stream: "TRIM_HORIZON",
               idle_time_between_reads_in_millis: 5, checkpoint_every: 0.005, **options }
    { class: Pipeline::KinesisSource, params:, next: following }
  end

  def all_checkpointed?
    last = @kinesis.records("raw").to_h { [_1.shard_id, _1.sequence_number] }
    last.slice(*@kinesis.shards("raw")) <= @kinesis.checkpoints("etl")
  end
end
