# frozen_string_literal: true

require_relative "producer_case"

class FailureHandlingTest < ProducerCase
  def test_the_handler_gets_given_up_records_as_they_were_put
    handler = Handler.new
    server = fault_server { |request| request.fail_entries { _1.key != "good" } }
    producer = async_producer(server, failure_handler: handler)
    pairs = [%w[é é], ["binary", "\xFF".b], ["utf-16", "é".encode("UTF-16LE")], [nil, "no key"]]
    producer.put_all([*pairs, %w[good value]])

    assert producer.flush
    assert_equal pairs.rotate(-1), handler.pairs
    assert_equal ["ValidationException", *[THROTTLED] * 3], handler.failures.map { _1[2] }
    assert_equal [6, 0], [server.requests.size, producer.queue_size]
  end

  def test_the_handler_hears_of_each_retry_and_then_of_the_failure
    handler = Handler.new
    producer = async_producer(fault_server { _1.fail_with("Down", status: 500) }, failure_handler: handler, retries: 2)
    producer.put("key", "value")

    assert producer.flush
    calls = [handler.retries, handler.errors].map { |each| each.map { |error, pairs| [error.cause.code, pairs] } }
    assert_equal [[["Down", [%w[key value]]]] * 2, [["Down", [%w[key value]]]]], calls
    assert_instance_of KinesisError, handler.errors.dig(0, 0)
  end

  def test_only_the_most_derived_name_for_a_failed_request_is_called
    server = denying_server
    %i[on_kinesis_error on_kinesis_failure].permutation do |older, newer|
      calls = []
      base = Class.new(NoopFailureHandler) { define_method(older) { |*| calls << older } }
      handler = Class.new(base) { define_method(newer) { |*| calls << newer } }.new
      async_producer(server, failure_handler: handler).tap { _1.put("key", "value") }.flush

      assert_equal [newer], calls
    end
  end

  def test_the_warning_handler_names_the_cause_and_no_payload
    producer = async_producer(denying_server, failure_handler: WarnFailureHandler.new)
    _, warnings = capture_io { producer.put_all(nil => "secret", "key" => "secret") && producer.flush }

    assert_match(/discarded 1 record.*nil or empty.*discarded 1 record.*AccessDenied/m, warnings)
    refute_match(/secret/, warnings)
  end

  def test_a_handler_may_put_again_on_a_full_buffer
    %i[block reject].each do |on_full|
      server = fault_server { _1.fail_with("AccessDeniedException") if _1.number <= 2 }
      producer = nil
      handler = Handler.new { |pairs| producer.put(*pairs.first) && producer.put_all(pairs.drop(1)) }
      producer = async_producer(server, failure_handler: handler, queue_size: 3, on_full:)
      producer.put_all(numbered(3))

      assert producer.await(60)
      assert_same_pairs numbered(3), server.accepted
    end
  end

  def test_a_handler_that_puts_to_a_closing_producer_raises_and_so_keeps_the_records
    gate = Queue.new
    producer = nil
    handler = Handler.new { |pairs| gate.pop || pairs.each { producer.put(*_1) } }
    producer = async_producer(denying_server, failure_handler: handler)
    producer.put("key", "value")
    producer.shutdown
    gate.close

    assert_equal [%w[key value]], assert_raises(DeliveryError) { producer.close }.records.map { _1.first(2) }
    assert_match(/on_kinesis_error for stream events raised .*is closing/, log)
  end

  def test_a_handler_never_waits_for_itself
    answers = producer = nil
    handler = Handler.new { answers = [producer.flush, producer.await(60), producer.close] }
    producer = async_producer(denying_server, failure_handler: handler)
    producer.put("key", "value")

    assert producer.flush
    assert_equal [false] * 3, answers
  end

  def test_records_survive_a_handler_that_raises_or_dies
    endings = [-> { raise NotImplementedError }, -> { exit }, -> { Thread.current.kill }, -> {}]
    producer = async_producer(denying_server, failure_handler: Handler.new { endings.shift.call })
    3.times do |number|
      producer.put("key", number)
      assert_equal [number.to_s], assert_raises(DeliveryError) { producer.flush }.records.map { _1[1] }
    end

    assert producer.put("key", "taken") && producer.flush
  end

  def test_close_gives_the_handler_what_is_left_and_does_not_wait_for_a_stuck_one
    handler = Handler.new
    producer = async_producer(hung_server, failure_handler: handler)
    producer.put_all(numbered(3))
    refute producer.close(timeout: 0.05)
    assert_equal numbered(3), handler.pairs

    defer { @gate.close }
    @gate = Queue.new
    handler = Handler.new { @gate.pop }
    producer = async_producer(hung_server, failure_handler: handler, send_size: 1)
    producer.put_all(numbered(3))
    error = assert_raises(DeliveryError) { producer.close(timeout: 0.05) }
    assert_equal numbered(3), handler.pairs + error.records.map { _1.first(2) }
  end

  def test_without_a_handler_what_can_pass_is_retried_without_limit
    server = fault_server { _1.fail_with("Down", status: 503) if _1.number <= 20 }
    producer = async_producer(server)
    producer.put("key", "value")

    assert producer.flush
    assert_equal [[%w[key value]], 20], [server.accepted, producer.stats[:retried]]
  end

  def test_without_a_handler_given_up_records_are_logged_and_held_for_flush
    producer = async_producer(denying_server)
    producer.put("secret-key", "secret-value")
    wait_until { log.match?(/gave up 1 record.* stream events .*AccessDeniedException/) }
    assert_equal [1, false], [producer.queue_size, producer.await(60)]
    error = assert_raises(DeliveryError) { producer.flush }

    assert_equal [%w[secret-key secret-value AccessDeniedException]], error.records.map { _1.first(3) }
    assert_match(/1 record to stream events: AccessDeniedException.*IAM policy/, error.message)
    refute_match(/secret/, log + error.full_message + error.inspect)
    assert_equal ["AccessDeniedException", 0, true], [error.cause.code, producer.queue_size, producer.flush]
  end

  def test_put_raises_only_rather_than_wait_for_room_that_held_records_take
    producer = async_producer(denying_server, queue_size: 2)
    producer.put("key", "1")
    wait_until { producer.stats[:held] == 1 }
    assert producer.put("key", "2")
    wait_until { producer.stats[:held] == 2 }

    assert_equal %w[1 2], assert_raises(DeliveryError) { producer.put("key", "3") }.records.map { _1[1] }
    error = assert_raises(DeliveryError) { producer.put_all(a: 4, b: 5, c: 6) }
    assert_equal [%w[4 AccessDeniedException], [6, "NotQueued"]], error.records.values_at(0, -1).map { _1[1, 2] }
  end

  def test_a_rejecting_put_never_raises_for_held_records
    producer = async_producer(denying_server, queue_size: 1, on_full: :reject)
    producer.put("key", "1")
    wait_until { producer.stats[:held] == 1 }

    assert_equal [false, false], [producer.put("key", "2"), producer.put_all(key: "3")]
  end

  def test_a_thread_hears_of_its_lost_records_though_another_was_handed_them
    producer = async_producer(denying_server)
    producer.put("key", "value")
    handed = Thread.new { assert_raises(DeliveryError) { producer.flush }.records }.value
    assert_equal [1, true], [handed.size, Thread.new { producer.flush }.value]
    error = assert_raises(DeliveryError) { producer.flush }

    assert_match(/1 record that this thread put .* another thread/, error.message)
    assert_equal [[], true], [error.records, producer.flush]
  end
end
