# frozen_string_literal: true

require_relative "../test_helper"
require "logger"
require "stringio"

class LoggingTest < Minitest::Test
  Logging = Telekinesis::Logging

  def setup
    @log = StringIO.new
    @kinesis = Telekinesis::Testing::Backend.new
    @kinesis.create_stream("events")
    @kinesis.put("events", "key", "value")
    defer { Logging.reset }
  end

  def test_by_default_only_warnings_and_errors_are_written_and_to_stderr
    out, err = capture_io { log_at_each_level }

    assert_empty out
    assert_equal %w[ERROR WARN], err.scan(/^(\w+) telekinesis: /).flatten.uniq.sort
  end

  def test_a_captured_logger_gets_both_sides_lines_at_its_level
    { info: %w[ERROR INFO WARN], warn: %w[ERROR WARN], error: %w[ERROR], fatal: [] }.each do |level, expected|
      Logging.capture_java_logging(Logger.new(@log = StringIO.new, level:))

      assert_silent { log_at_each_level }
      assert_equal expected, @log.string.scan(/(\w+) -- : telekinesis: /).flatten.uniq.sort
    end
  end

  def test_disabled_logging_is_silent
    capture(:debug)
    Logging.disable_java_logging

    assert_silent { log_at_each_level }
    assert_empty @log.string
  end

  def test_a_running_client_follows_a_change_of_level
    logger = capture(:error)
    producer = Telekinesis::Producer::SyncProducer.create(stream: "events", endpoint: fault_server.endpoint)
    producer.put("key", "value")

    assert_empty @log.string
    logger.level = :debug
    wait_until { producer.put("key", "value") && @log.string.match?(/DEBUG -- : telekinesis: aws/) }
  end

  def test_what_is_not_a_logger_is_refused
    assert_match(/must answer debug, debug\?/, assert_raises(ArgumentError) { Logging.capture($stdout) }.message)
  end

  def test_a_logger_that_raises_harms_nothing
    logger = capture(:info)
    logger.define_singleton_method(:info) { |_| raise IOError }
    logger.define_singleton_method(:error) { |_| raise NotImplementedError }

    assert_silent { log_at_each_level }
    assert_includes @log.string, "dead-letter"
  end

  def test_no_level_shows_secrets_or_data
    capture(:debug)
    keys = { access_key_id: "AKIAFAKE", secret_access_key: "hidden-secret", session_token: "hidden-token" }
    provider = Struct.new(:credentials).new(Struct.new(*keys.keys).new(*keys.values))
    server = fault_server(kinesalite) { _1.fail_with("InternalFailure", status: 500) if _1.number == 1 }
    stream = kinesalite.create_stream
    [keys, provider, nil].each do |credentials|
      options = { stream:, credentials:, endpoint: server.endpoint }
      Telekinesis::Producer::SyncProducer.create(options).put_all("key" => "hidden-data!")
      worker = Telekinesis::Consumer::KCL.new(**options, app: unique_name, dynamodb_endpoint: dynalite.endpoint,
                                                         initial_position_in_stream: "TRIM_HORIZON") do
        Telekinesis::Consumer::Block.new { worker.shutdown }
      end
      worker.run
    end

    assert_match(/DEBUG -- : telekinesis: aws/, @log.string)
    assert_empty @log.string.lines.grep(Regexp.union("hidden", "fake-secret", ["hidden-data!"].pack("m0")))
  end

  def test_text_from_a_processor_or_a_server_cannot_forge_a_line_or_steer_a_terminal
    capture(:warn)
    hostile = "a\r\nE, forged \e[2J\u009b\0\u2028\u202e é"
    log_at_each_level(hostile.b + "\xff".b)
    server = fault_server { _1.fail_with("Bad", message: hostile) }
    producer = Telekinesis::Producer::AsyncProducer.create(stream: "events", endpoint: server.endpoint)
    producer.put("key", "value")
    assert_raises(Telekinesis::Producer::DeliveryError) { producer.close }

    assert_operator @log.string.scan('a\r\nE, forged \e[2J\u009B\x00\u2028\u202E é').size, :>=, 2, @log.string
    refute_match(/^E, forged|[\e\r\0\u009b\u2028\u202e]/, @log.string)
    assert_predicate @log.string, :valid_encoding?
  end

  private

  def capture(level) = Logger.new(@log.set_encoding("UTF-8"), level:).tap { Logging.capture(_1) }

  # Rust tells of the lease (info) and of the dead letter (warn), and Ruby of the crash (error).
  def log_at_each_level(message = "bad")
    @kinesis.drain("events", dead_letter: proc {}) { Telekinesis::Consumer::Block.new { raise message } }
  end
end
