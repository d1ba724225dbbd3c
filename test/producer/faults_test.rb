# frozen_string_literal: true

require_relative "producer_case"

# Delivery over HTTP while the service misbehaves.
class FaultsTest < ProducerCase
  FAULTS = [
    ->(request) { request.fail_entries { |_, index| index.even? } },
    ->(request) { request.fail_entries("InternalFailure") { |_, index| index.odd? } },
    ->(request) { request.fail_with("InternalFailure", status: 500) },
    ->(request) { request.reply("<html>Bad gateway</html>", status: 502) },
    ->(request) { request.fail_with("ExpiredTokenException") },
    ->(request) { request.forward { _1["Records"].pop } },
    :reset.to_proc, :drop_reply.to_proc, :half_reply.to_proc
  ].freeze

  def test_every_record_arrives_through_a_run_of_faults
    stream = kinesalite.create_stream(shards: 3)
    server = fault_server(kinesalite) { FAULTS[(_1.number - 1) / 2]&.call(_1) }
    producer = async_producer(server, stream:, send_size: 50)
    numbered(1000, keys: 40).each_slice(250).map { |pairs| Thread.new { producer.put_all(pairs) } }.each(&:join)

    assert producer.flush
    assert_same_pairs numbered(1000, keys: 40), kinesalite.records(stream).map { [_1.partition_key, _1.data] }.uniq
    assert_equal 1000, producer.stats[:confirmed]
  end

  def test_a_silent_request_times_out_and_is_sent_again
    [:hang.to_proc, ->(request) { request.half_reply(hang: true) }].each do |silence|
      server = fault_server { silence.call(_1) if _1.number == 1 }
      producer = async_producer(server, request_timeout: 1)
      producer.put("key", "value")

      assert producer.flush
      assert_equal [%w[key value]], server.accepted.uniq
      assert_operator server.requests.size, :>=, 2
    end
  end

  def test_other_keys_progress_while_a_request_hangs
    server = fault_server { _1.hang if _1.number == 1 }
    producer = async_producer(server, request_timeout: 600)
    producer.put("stuck", "first")
    wait_until { server.requests.any? }
    producer.put_all([%w[stuck second], %w[free third]])
    wait_until { producer.stats[:confirmed] == 1 }

    assert_equal [%w[free third]], server.accepted
  end

  def test_ordered_keys_arrive_in_order_with_30_percent_of_entries_failing
    pairs = numbered(3000, keys: 300)
    %i[sync_producer async_producer].each do |kind|
      random = Random.new(1)
      server = fault_server { |request| request.fail_entries("InternalFailure") { random.rand < 0.3 } }
      producer = send(kind, server, ordered: true, retries: Float::INFINITY)
      producer.put_all(pairs)
      producer.flush if kind == :async_producer

      assert_equal pairs.group_by(&:first), server.accepted.group_by(&:first)
      assert(server.requests.all? { |request| request.entries.map(&:key).tally.values.max == 1 })
      assert_operator server.requests.size, :<, pairs.size / 10
    end
  end

  def test_a_key_that_is_always_throttled_gets_no_other_failed
    server = fault_server { |request| request.fail_entries { _1.key == "key-0" } }
    producer = async_producer(server, failure_handler: handler = Handler.new, retries: 2)
    producer.put_all(pairs = numbered(200, keys: 10))

    assert producer.flush
    assert_equal pairs.partition { _1.first == "key-0" }.map(&:sort), [handler.pairs.sort, server.accepted.sort]
    assert_equal ["PutRecords"], server.requests.map(&:operation).uniq
  end

  def test_a_request_refused_as_invalid_blocks_nothing
    server = fault_server do |request|
      request.fail_with("InvalidArgumentException") if request.entries.any? { _1.data == "value-13" }
    end
    producer = async_producer(server, failure_handler: handler = Handler.new)
    producer.put_all(pairs = numbered(700, keys: 1))

    assert producer.flush
    assert_equal [[%w[key-0 value-13]], pairs - [%w[key-0 value-13]]], [handler.pairs, server.accepted]
  end

  def test_buffered_records_survive_a_provider_that_fails_once_and_then_rotates
    keys = Struct.new(:access_key_id, :secret_access_key)
    answers = [-> { raise IOError }, -> { keys.new("OLD", "secret") }]
    provider = Object.new
    provider.define_singleton_method(:credentials) { answers.shift&.call || keys.new("NEW", "secret") }
    server = fault_server { _1.fail_with("ExpiredTokenException") if _1.headers["authorization"].include?("OLD") }
    producer = async_producer(server, credentials: provider)
    producer.put_all(numbered(2000))

    assert producer.flush(timeout: DEADLINE)
    assert_same_pairs numbered(2000), server.accepted
  end

  def test_a_long_outage_is_logged_while_it_lasts
    producer = async_producer(fault_server { _1.fail_with("ServiceUnavailable", status: 503) }, retry_interval: 0.2)
    producer.put("key", "value")

    assert(wait_until { log.match?(/retrying records for stream events: ServiceUnavailable/) })
  end

  def test_a_put_that_times_out_is_logged_at_once
    server = fault_server { _1.hang if _1.number == 1 }
    sync_producer(server, request_timeout: 0.5, retries: Float::INFINITY).put("key", "value")

    assert_match(/retrying records for stream events: TimeoutError/, log)
  end
end
