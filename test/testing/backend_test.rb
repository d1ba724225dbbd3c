# frozen_string_literal: true

require_relative "../test_helper"
require "telekinesis/testing"

class BackendTest < Minitest::Test
  Testing = Telekinesis::Testing
  SHARD = "shardId-000000000000"

  # Notes each call, and does with a batch what its block does.
  class Recorder
    def initialize(calls, &work)
      @calls = calls
      @work = work || proc { _1.checkpointer.checkpoint }
    end

    def process_records(input)
      @calls.concat(input.records.map(&:text))
      @work.call(input)
    end

    def shutdown(input) = @calls << input.shutdown_reason
  end

  class Handler < Telekinesis::Producer::NoopFailureHandler
    def initialize(&take)
      super
      @take = take
    end

    def on_record_failure(failures) = failures.each { @take.call(*_1.first(2)) }
    def on_kinesis_error(_error, pairs) = on_record_failure(pairs)
  end

  def setup
    Telekinesis::Logging.disable
    @kinesis = backend
    defer do
      Testing.backend = nil
      Telekinesis::Logging.reset
    end
  end

  def test_records_are_in_the_order_of_the_test_whatever_is_buffered
    producer = async(aggregate: true)
    producer.put_all([%w[a 1], %w[a 2]])
    @kinesis.put(:events, "a", 3)
    producer.put("a", 4)
    children = @kinesis.split_shard("events")
    producer.put("a", 5)
    child = @kinesis.merge_shards("events")
    producer.put("a", 6)
    records = @kinesis.records("events")

    assert_equal %w[1 2 3 4 5 6], records.map(&:text)
    assert_equal [SHARD, children.first, child], records.map(&:shard_id).uniq
    assert_equal [child], @kinesis.shards("events")
  end

  def test_producers_for_elsewhere_are_left_alone
    elsewhere = async(endpoint: backend)
    elsewhere.put("key", "value")
    @kinesis.records("events")

    assert_equal 1, elsewhere.queue_size
  end

  def test_a_missing_stream_is_named_and_its_records_are_left_for_the_producer_to_raise
    producer = async(stream: "absent")
    producer.put("key", "value")

    assert_match(/absent/, assert_raises(Telekinesis::Aws::KinesisError) { @kinesis.records("absent") }.message)
    assert_raises(Telekinesis::Producer::DeliveryError) { producer.flush }
    assert_raises(Telekinesis::Aws::KinesisError) { drain(stream: "absent") }
  end

  def test_what_a_handler_puts_elsewhere_is_awaited_too
    fallback = async
    async(stream: "absent", failure_handler: Handler.new { |*pair| fallback.put(*pair) }).put("key", "value")

    assert_equal ["value"], texts
  end

  def test_a_producer_from_boot_follows_the_backend_and_leaks_nothing_past_it
    server = fault_server
    producer = async(endpoint: server.endpoint, stream: "arn:aws:kinesis:us-east-1:123456789012:stream/events")
    producer.put("key", "boot") && producer.flush
    Testing.backend = @kinesis
    @kinesis.outage
    producer.put("key", "first")
    Testing.backend = second = backend
    producer.put("key", "second")
    Testing.backend = nil
    producer.put("key", "live") && producer.flush

    assert_equal [["first"], ["second"], %w[boot live]], [texts, texts(second), server.accepted.map(&:last)]
    assert_raises(ArgumentError) { Testing.backend = "http://localhost" }
  end

  def test_a_fault_spares_what_came_before_and_always_meets_what_came_during
    { throttle: ["events"], outage: [] }.each do |fault, arguments|
      @kinesis = backend
      given_up = []
      producer = async(retries: 0, failure_handler: Handler.new { |_, value| given_up << value })
      producer.put("key", "before")
      result = @kinesis.public_send(fault, *arguments) { producer.put("key", "during") && :result }
      producer.put("key", "after")

      assert_equal [%w[before after], ["during"], :result], [texts, given_up, result]
    end
  end

  def test_a_throttled_stream_holds_up_no_other
    @kinesis.create_stream("other")
    throttled = async
    @kinesis.throttle("events")
    throttled.put("key", "late")
    async(stream: "other").put("key", "prompt")

    assert_equal [[], 1], [texts, @kinesis.records("other").size]
    assert_match(/never end/, assert_raises(Telekinesis::Error) { drain }.message)
    @kinesis.throttle("events", on: false)

    assert_equal ["late"], texts
    assert_predicate throttled.stats[:throttled], :positive?
  end

  def test_faults_nest_and_end_on_an_error
    assert_raises(IOError) do
      @kinesis.outage do
        @kinesis.outage { nil }
        assert_raises(Telekinesis::Aws::KinesisError) { @kinesis.put("events", "key", "refused") }
        raise IOError
      end
    end

    assert_equal SHARD, @kinesis.put("events", "key", "value").shard_id
  end

  def test_drain_reads_parents_first_and_waits_for_producers_at_both_ends
    producer = async
    producer.put("key", "old")
    @kinesis.split_shard("events")
    @kinesis.merge_shards("events")
    producer.put("key", "new")
    @kinesis.create_stream("copy")
    copier = async(stream: "copy")

    assert_equal(["old", *[:TERMINATE] * 3, "new", :REQUESTED], drain { copier.put("key", "value") })
    assert_equal 0, copier.queue_size
  end

  def test_drain_starts_afresh_unless_it_is_given_an_app
    last = @kinesis.put("events", "key", "one").sequence_number

    assert_equal [["one", :REQUESTED]] * 3, [drain, drain, drain({ "application" => "mine" })]
    assert_equal({ SHARD => last }, @kinesis.checkpoints("mine"))
    assert_equal [:REQUESTED], drain({ app: "mine" })
    assert_equal [:REQUESTED], drain({ options: { initial_position_in_stream: Time.now + 1 } })
  end

  def test_drain_raises_what_a_processor_raised_or_gives_it_to_the_dead_letter_handler
    %w[good bad].each { @kinesis.put("events", "key", _1) }
    picky = proc { |input| flunk "a bad record" if input.records.any? { _1.text == "bad" } }
    dead = []

    assert_equal "a bad record", assert_raises(Minitest::Assertion) { drain(&picky) }.message
    drain({ dead_letter: ->(record, _) { dead << record.text } }, &picky)

    assert_equal ["bad"], dead
  end

  def test_a_lease_lost_during_a_drain_is_read_again
    @kinesis.put("events", "key", "one")
    losses = [SHARD]
    calls = drain({ app: "mine", auto_checkpoint: true }) { losses.pop&.then { |id| @kinesis.lose_lease("mine", id) } }

    assert_equal ["one", :ZOMBIE, "one", :REQUESTED], calls
    assert_match(/no lease for/, assert_raises(Telekinesis::Error) { @kinesis.lose_lease("mine", "absent") }.message)
  end

  def test_wait_for_takes_only_a_later_event_that_fits
    @kinesis.create_stream("other")
    event = Testing.wait_for("producer.batch", stream: /oth/) { %w[events other].each { @kinesis.put(_1, "k", "v") } }

    assert_equal "other", event.payload[:stream]
    error = assert_raises(Telekinesis::Error) { Testing.wait_for("producer.batch", timeout: 0.05) { nil } }

    assert_match(/no event "producer.batch"/, error.message)
    assert_raises(ArgumentError) { Testing.wait_for("producer.batch") }
  end

  private

  def backend = Testing::Backend.new.tap { _1.create_stream("events") }
  def texts(kinesis = @kinesis) = kinesis.records("events").map(&:text)

  # It would never send by itself.
  def async(**options)
    defaults = { stream: "events", endpoint: @kinesis, send_every_ms: 600_000 }
    Telekinesis::Producer::AsyncProducer.create(defaults.merge(options)).tap { |producer| defer { producer.close } }
  end

  def drain(options = {}, stream: "events", &work)
    [].tap { |calls| @kinesis.drain(stream, options) { Recorder.new(calls, &work) } }
  end
end
