# frozen_string_literal: true

require_relative "producer_case"

class AsyncProducerTest < ProducerCase
  def test_records_reach_an_emulator_in_each_keys_order
    stream = kinesalite.create_stream(shards: 2)
    producer = async_producer(kinesalite, stream:)
    pairs = numbered(3000, keys: 20)
    assert(pairs.first(1000).all? { producer.put(*_1) })
    assert producer.put_all(pairs[1000, 1000]) && producer.put_all(pairs.last(1000).lazy)

    assert producer.flush
    arrived = kinesalite.records(stream).map { [_1.partition_key, _1.data] }
    assert_equal pairs.group_by(&:first), arrived.group_by(&:first)
    assert_equal [3000, 3000, 0, 0], producer.stats.values_at(:accepted, :confirmed, :failed, :buffered)
  end

  def test_a_record_is_sent_without_a_flush_and_is_copied_at_once
    producer = async_producer(server = fault_server)
    producer.put(key = +"key", value = +"value")
    [key, value].each { _1.replace("changed") }

    wait_until { server.accepted.any? }
    assert_equal [%w[key value]], server.accepted
  end

  def test_put_allocates_no_ruby_object
    producer = async_producer(fault_server, send_size: 500)
    allocations = Array.new(5) do
      before = GC.stat(:total_allocated_objects)
      400.times { producer.put("key", "value") }
      (GC.stat(:total_allocated_objects) - before).tap { producer.flush }
    end

    assert_equal 0, allocations.min
  end

  def test_put_refuses_a_record_that_kinesis_can_never_accept
    producer = async_producer(fault_server)
    [[nil, "v"], ["", "v"], ["k" * 257, "v"], ["k", "x" * (10 * MIB)]].each do |key, value|
      assert_raises(ArgumentError) { producer.put(key, value) }
    end
    assert_equal 0, producer.queue_size
  end

  def test_a_full_buffer_blocks_until_there_is_room
    server, gate = gated_server
    producer = async_producer(server, queue_size: 3)
    putting = blocked_thread { numbered(10).all? { producer.put(*_1) } }
    assert_equal 3, producer.queue_size
    refute producer.flush(timeout: 0.05)
    gate.close

    assert putting.value && producer.flush
    assert_same_pairs numbered(10), server.accepted
  end

  def test_rejecting_never_blocks_and_put_all_is_all_or_none
    server, gate = gated_server
    producer = async_producer(server, max_buffer_bytes: 8, on_full: :reject)
    answers = [producer.put("a", "1"), producer.put_all(b: 2, c: 3, d: 4, e: 5), producer.put_all(f: 6, g: 7, h: 8)]
    assert_equal [true, false, true, false], answers << producer.put("i", "9")
    gate.close

    assert producer.flush
    assert_equal [%w[1 6 7 8], 5], [values_at(server).sort, producer.stats[:rejected]]
  end

  def test_flush_does_not_wait_for_later_records
    gate = Queue.new
    server = fault_server { _1.entries.first.key == "later" ? _1.hang : gate.pop }
    producer = async_producer(server)
    producer.put("earlier", "1")
    flushing = blocked_thread { producer.flush }
    wait_until { server.requests.any? }
    producer.put("later", "2")
    gate.close

    assert flushing.value
    assert_equal 1, producer.queue_size
  end

  def test_shutdown_refuses_new_and_waiting_puts_and_drains_the_rest
    server, gate = gated_server
    producer = async_producer(server, queue_size: 1)
    producer.put("key", "queued")
    waiting = blocked_thread { producer.put("key", "waiting") }

    assert_equal [false] * 5, [producer.shutdown, waiting.value, producer.put("a", "b"), producer.put_all(a: "b"),
                               producer.await(0.05)]
    gate.close
    assert producer.shutdown(true, 60) && producer.close && producer.close
    assert_equal ["queued"], values_at(server)
  end

  def test_a_put_all_that_has_begun_is_finished_after_shutdown
    server, gate = gated_server
    producer = async_producer(server, queue_size: 5)
    putting = blocked_thread { producer.put_all(numbered(50)) }
    producer.shutdown
    gate.close

    assert producer.await(60)
    assert_same_pairs numbered(50), server.accepted
    assert putting.value
  end

  def test_close_hands_back_what_is_left_at_its_deadline
    producer = async_producer(hung_server, queue_size: 5)
    putting = blocked_thread { producer.put_all(numbered(8)) }
    closing = Thread.new do
      producer.close(timeout: 0.1)
    rescue DeliveryError => e
      e.records
    end
    records = assert_raises(DeliveryError) { putting.value }.records + (closing.value || [])

    assert_same_pairs numbered(8), records.map { _1.first(2) }
    assert_equal({ "ProducerClosed" => 5, "NotQueued" => 3 }, records.map { _1[2] }.tally)
    assert_equal 0, producer.queue_size
  end

  def test_an_unused_producer_starts_nothing
    server = fault_server
    run_script(server, <<~RUBY)
      producer = build
      Telekinesis::Producer::SyncProducer.create(OPTIONS)
      abort "wrong answer" unless producer.flush && producer.stats[:accepted].zero? && producer.close
      abort "accepted after close" if producer.put("key", "value")
      abort "started a thread" unless Thread.list.one?
    RUBY
    assert_empty server.requests
  end

  def test_options_are_checked_at_construction
    { { send_size: 501 } => /send_size: must be an Integer from 1 to 500/,
      { send_evry_ms: 1 } => /did you mean :send_every_ms/,
      { "on_full" => :drop } => /on_full: must be :block or :reject/,
      { retries: -1 } => /retries: .* or Float::INFINITY/,
      { failure_handler: Object.new } => /on_record_failure, and on_kinesis_error or on_kinesis_failure/,
      { stream: nil } => /stream: is required/ }.each do |options, message|
      error = assert_raises(ArgumentError) { AsyncProducer.create({ stream: "events" }.merge(options)) }
      assert_match message, error.message
    end
  end

  def test_readers_and_inspect
    credentials = { access_key_id: "id", secret_access_key: "hunter2" }
    handler = NoopFailureHandler.new
    producer = AsyncProducer.create("stream" => "events", "failure_handler" => handler, "credentials" => credentials)

    assert_equal ["events", handler, 500], [producer.stream, producer.failure_handler, MAX_PUT_RECORDS_SIZE]
    refute_match(/hunter2/, producer.inspect + SyncProducer.create(stream: "events", credentials:).inspect)
  end

  def test_events_tell_of_batches_retries_and_failures
    events = []
    subscription = Telekinesis.subscribe(/producer/) { events << [_1.name, _1.payload[:records]] }
    server = fault_server { |request| request.fail_entries { _1.key == "key-0" } }
    producer = async_producer(server, retries: 1, failure_handler: Handler.new, send_every_ms: 60_000)
    producer.put_all(numbered(3))
    producer.flush
    subscription.unsubscribe

    assert_equal [["producer.batch", 3], ["producer.retry", 1], ["producer.batch", 1], ["producer.failure", 1]], events
  end
end
