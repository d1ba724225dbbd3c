# frozen_string_literal: true

require_relative "producer_case"

class SyncProducerTest < ProducerCase
  def test_put_says_where_the_record_landed
    stream = kinesalite.create_stream(shards: 2)
    producer = sync_producer(kinesalite, stream:)
    results = [0, ((2**128) - 1).to_s].map { producer.put("key", "value", explicit_hash_key: _1) }

    assert_equal kinesalite.open_shard_ids(stream), results.map(&:shard_id)
    assert_equal kinesalite.records(stream).map(&:sequence_number), results.map(&:sequence_number)
  end

  def test_put_all_sends_each_value_byte_for_byte_and_each_key_as_utf8
    stream = kinesalite.create_stream
    values = ["", nil, 42, "é", "é".encode("UTF-16LE"), (0..255).to_a.pack("C*"), Random.bytes(MIB - 1)]
    keys = ["é".encode("ISO-8859-1"), "é".b, "é".encode("UTF-16BE"), :é, 7, "日" * 256, "k"]

    assert_empty sync_producer(kinesalite, stream:).put_all(keys.zip(values))
    expected = %W[é é é é 7 #{"日" * 256} k].zip(values.map { _1.to_s.b })
    assert_same_pairs expected, kinesalite.records(stream).map { [_1.partition_key, _1.data] }
  end

  def test_put_all_takes_a_hash_or_any_enumerable_and_refuses_the_rest
    producer = sync_producer(server = fault_server)
    [{ a: 1 }, [%w[b 2]].lazy, %w[c].each_with_index, []].each { assert_empty producer.put_all(_1) }
    [nil, "text", [%w[d 4], "e"], [%w[d 4], ["e"]]].each do |wrong|
      assert_match(/\[key, value\] pairs, not/, assert_raises(ArgumentError) { producer.put_all(wrong) }.message)
    end

    assert_equal [%w[a 1], %w[b 2], %w[c 0]], server.accepted
  end

  def test_a_record_that_kinesis_can_never_accept_is_refused_alone
    producer = sync_producer(server = fault_server)
    key = "🦀" * 256
    bad = { nil => /nil or empty/, "" => /nil or empty/, "#{key}!" => /257 characters/, "\xFF" => /not valid UTF-8/ }
    bad.each { |name, reason| assert_match reason, assert_raises(ArgumentError) { producer.put(name, "v") }.message }
    largest = "x" * ((10 * MIB) - key.bytesize)
    assert_raises(ArgumentError) { producer.put(key, "#{largest}x") }
    failures = producer.put_all([*bad.keys.product([:value]), [key, largest], [key, "#{largest}x"], %w[a b]])

    assert_equal [*bad.keys, key], failures.map(&:first)
    assert_equal [nil, :value, "ValidationException"], failures.first.first(3)
    assert_equal [2, 10 * MIB], server.accepted.map { _1.sum(&:bytesize) }.sort
  end

  def test_a_record_above_the_streams_limit_takes_no_neighbour_with_it
    stream = kinesalite.create_stream
    pairs = numbered(600, keys: 3).insert(300, ["key-0", "x" * (MIB + 1)])
    failures = sync_producer(kinesalite, stream:).put_all(pairs)

    assert_equal [["key-0", MIB + 1, "ValidationException"]], failures.map { [_1[0], _1[1].size, _1[2]] }
    assert_equal 600, kinesalite.records(stream).size
  end

  def test_no_request_exceeds_the_limits_with_multibyte_keys
    server = fault_server
    key = "語" * 256
    [-1, 0, 1].each do |extra|
      pairs = Array.new(10) { [key, "é".b * ((MIB - key.bytesize) / 2)] }
      pairs[9][1] = "x" * (MIB - key.bytesize + extra)
      assert_empty sync_producer(server).put_all(pairs)
    end

    assert_equal 30, server.accepted.size
    assert_operator server.requests.map { |it| it.entries.sum { _1.key.bytesize + _1.data.size } }.max, :<=, 5 * MIB
  end

  def test_failed_entries_are_retried_and_then_returned
    server = fault_server { |request| request.fail_entries { _1.key == "key-1" || request.number == 1 } }
    failures = sync_producer(server, retries: 2).put_all(numbered(3))

    assert_equal [["key-1", "value-1", THROTTLED, "#{THROTTLED} from the fault server"]], failures
    assert_same_pairs numbered(3).values_at(0, 2), server.accepted
    assert_equal 3, server.requests.size
  end

  def test_put_retries_what_can_pass_and_nothing_else
    faults = [->(it) { it.fail_with(THROTTLED) }, ->(it) { it.fail_with("Oops", status: 503) }, :reset.to_proc]
    server = fault_server { faults[_1.number - 1]&.call(_1) }
    sync_producer(server).put("key", "value")
    assert_equal [%w[key value]], server.accepted

    error = assert_raises(KinesisError) { sync_producer(server = denying_server).put("key", "value") }
    assert_equal [1, [%w[key value]], false], [server.requests.size, error.records, error.cause.retryable?]
  end

  def test_a_request_that_fails_for_good_raises_with_all_that_is_unconfirmed
    server = fault_server { _1.fail_with("AccessDeniedException") if _1.number == 3 }
    producer = sync_producer(server, send_size: 10, worker_count: 2)
    pairs = numbered(1000)
    error = assert_raises(KinesisError) { producer.put_all(pairs) }

    assert_equal %w[AccessDeniedException request-3], [error.cause.code, error.cause.request_id]
    assert_same_pairs pairs, error.records + server.accepted
    assert_empty producer.put_all(error.records)
    assert_same_pairs pairs, server.accepted
  end

  def test_errors_name_the_stream_and_the_cause
    { { stream: "missing" } => /stream missing: ResourceNotFoundException: .*not found.*Check the name/,
      { stream: "not valid" } => /stream not valid: ValidationException/,
      { endpoint: closed_endpoint } => /stream events: NetworkError.*Check the endpoint/ }.each do |options, message|
      producer = sync_producer(kinesalite, **options)
      assert_match message, assert_raises(KinesisError) { producer.put("key", "value") }.message
      assert_match message, assert_raises(KinesisError) { producer.put_all(numbered(3)) }.message
    end
  end

  def test_put_all_overlaps_as_many_requests_as_it_has_workers
    server, gate = gated_server
    sending = Thread.new { sync_producer(server, worker_count: 3).put_all(numbered(5000)) }
    wait_until { server.requests.size >= 3 }
    assert_equal 3, server.requests.size
    gate.close

    assert_empty sending.value
    assert_equal [500] * 10, server.requests.map { _1.entries.size }
  end

  def test_threads_that_share_a_producer_get_their_own_failures
    producer = sync_producer(fault_server { |it| it.fail_entries("Refused") { _1.key == "bad" } })
    threads = Array.new(4) { |id| Thread.new { Array.new(5) { producer.put_all([["good", id], ["bad", id]]) } } }

    threads.each_with_index { |thread, id| assert_equal [id] * 5, thread.value.flatten(1).map { _1[1] } }
  end
end
