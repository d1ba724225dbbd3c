# frozen_string_literal: true

require_relative "../test_helper"
require "logger"
require "stringio"
require "telekinesis/testing"

# Workers on the in-memory backend, with short pauses and their log at hand.
class ConsumerCase < Minitest::Test
  include Telekinesis::Consumer

  SHARD = "shardId-000000000000"
  QUICK = { idle_time_between_reads_in_millis: 10, task_backoff_time_millis: 10 }.freeze

  # Notes each call, then runs the lambda of that name.
  class Scripted
    def initialize(calls, script)
      @calls = calls
      @script = script
    end

    def init(input) = note(:init, input, input.extended_sequence_number.to_s)
    def process_records(input) = note(:process_records, input, input.records.map(&:data))
    def shutdown(input) = note(:shutdown, input, input.shutdown_reason)

    private

    def note(name, input, summary)
      @calls << [name, summary]
      @script[name]&.call(input)
    end
  end

  attr_reader :kinesis, :calls

  def setup
    @kinesis = Telekinesis::Testing::Backend.new
    kinesis.create_stream("events")
    @calls = []
    Telekinesis::Logging.capture(Logger.new(@log = StringIO.new, level: :warn))
    defer { Telekinesis::Logging.reset }
  end

  def log = @log.string

  def put(*values, key: "key", **options)
    producer = Telekinesis::Producer::SyncProducer.create(stream: "events", endpoint: kinesis, **options)
    assert_empty producer.put_all(values.map { [key, _1] })
  end

  def worker(**options, &)
    defaults = { stream: "events", app: "app", endpoint: kinesis, initial_position_in_stream: "TRIM_HORIZON", **QUICK }
    KCL.new(**defaults, **options, &).tap { |worker| defer { worker.shutdown(timeout: 5) } }
  end

  def start(**options, &) = worker(**options, &).tap { _1.run(true) }

  def scripted(**script) = -> { Scripted.new(calls, script) }

  def calls_to(name) = calls.select { _1.first == name }.map(&:last)
  def delivered = calls_to(:process_records).flatten
  def sequence_numbers = kinesis.records("events").map(&:sequence_number)
  def checkpoint = kinesis.checkpoints("app")[SHARD]
  def wait_for_last_checkpoint = wait_until { kinesis.checkpoints("app").value?(sequence_numbers.last) }
end
