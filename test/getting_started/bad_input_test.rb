# frozen_string_literal: true

require_relative "../test_helper"

# What goes wrong on the first day, for each way of using the gem.
class BadInputTest < Minitest::Test
  include Telekinesis

  def consumer(**options) = Consumer::KCL.new(app: unique_name, **options) { Consumer::BaseProcessor.new }

  # Each client fails with this message, and the producers hand their record back.
  def assert_all_fail(pattern, **options)
    assert_producers_fail(pattern, **options)
    error = assert_raises(Aws::KinesisError) { consumer(**options).run }

    assert_match pattern, error.message
    refute_predicate error.cause, :retryable?
  end

  def assert_producers_fail(pattern, **options)
    options = { retries: 1, retry_interval: 0.01, **options }
    error = assert_raises(Aws::KinesisError) { Producer::SyncProducer.create(options).put("key", "value") }

    assert_match pattern, error.message
    assert_equal [%w[key value]], error.records

    producer = Producer::AsyncProducer.create(options)
    capture_io do
      producer.put("key", "value")
      error = assert_raises(Producer::DeliveryError) { producer.close }
    end

    assert_equal [%w[key value]], error.records.map { _1.first(2) }
    assert_includes error.message, options.fetch(:stream)
  end

  def test_a_missing_stream
    assert_all_fail(/stream absent: ResourceNotFoundException.*Check the name/,
                    stream: "absent", endpoint: kinesalite.endpoint)
  end

  def test_refused_credentials
    server = fault_server { _1.fail_with("UnrecognizedClientException") }
    assert_all_fail(/stream events: UnrecognizedClientException.*Check the credentials/,
                    stream: "events", endpoint: server.endpoint)
  end

  def test_no_region
    region = ENV.delete("AWS_REGION")
    assert_all_fail(/stream events.*region:.*AWS_REGION/, stream: "events", endpoint: closed_endpoint)
  ensure
    ENV["AWS_REGION"] = region
  end

  def test_an_unreachable_endpoint
    assert_producers_fail(/stream events: NetworkError.*Check the endpoint/, stream: "events",
                                                                             endpoint: closed_endpoint)

    worker = consumer(stream: "events", endpoint: closed_endpoint)
    capture_io do
      worker.run(true)
      wait_until { $stderr.string.match?(/WARN .*describe stream events: NetworkError.*will retry/) }

      assert worker.shutdown
    end
  end

  def test_a_misspelt_option
    [Producer::SyncProducer.method(:create), Producer::AsyncProducer.method(:create), method(:consumer)].each do |make|
      assert_match(/:regoin; did you mean :region/,
                   assert_raises(ArgumentError) { make.call(stream: "events", regoin: "eu-west-1") }.message)
    end
  end

  def test_an_oversized_record_does_not_take_its_neighbours_along
    stream = kinesalite.create_stream
    producer = Producer::SyncProducer.create(stream:, endpoint: kinesalite.endpoint)

    assert_match(/10 MiB/, assert_raises(ArgumentError) { producer.put("key", "x" * (11 << 20)) }.message)
    assert_equal ["large"], producer.put_all("a" => "1", "large" => "x" * (2 << 20), "b" => "2").map(&:first)
    assert_equal %w[1 2], kinesalite.records(stream).map(&:data).sort
  end
end
