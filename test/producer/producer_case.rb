# frozen_string_literal: true

require_relative "../test_helper"
require "logger"
require "stringio"
require "timeout"

# What the producers' tests share.
class ProducerCase < Minitest::Test
  include Telekinesis::Producer

  KinesisError = Telekinesis::Aws::KinesisError
  THROTTLED = FaultServer::Request::THROTTLED
  MIB = 1 << 20
  # `rake soak` runs some tests at full size.
  SOAK = ENV.key?("SOAK")

  # A failure handler that remembers its calls, and then runs its block.
  class Handler
    attr_reader :failures, :errors, :retries

    def initialize(&reaction)
      @reaction = reaction
      @failures = []
      @errors = []
      @retries = []
    end

    def on_record_failure(failures)
      @failures.concat(failures)
      @reaction&.call(failures)
    end

    def on_kinesis_error(error, pairs)
      @errors << [error, pairs]
      @reaction&.call(pairs)
    end

    def on_kinesis_retry(error, pairs) = @retries << [error, pairs]
    def pairs = failures.map { _1.first(2) } + errors.flat_map(&:last)
  end

  def setup
    Telekinesis::Logging.capture(Logger.new(@log = StringIO.new, level: :warn))
    defer { Telekinesis::Logging.reset }
  end

  private

  def log
    Telekinesis::Reporter.flush
    @log.string
  end

  def connection(server) = { stream: "events", endpoint: server.endpoint, retry_interval: 0.01 }
  def sync_producer(server, **options) = SyncProducer.create(connection(server).merge(options))

  def async_producer(server, **options)
    AsyncProducer.create(connection(server).merge(options)).tap do |producer|
      defer do
        producer.close(timeout: 0)
      rescue DeliveryError
        nil
      end
    end
  end

  def numbered(count, keys: count) = Array.new(count) { ["key-#{_1 % keys}", "value-#{_1}"] }
  def denying_server = fault_server { _1.fail_with("AccessDeniedException") }
  def hung_server = fault_server(&:hang)

  # A server that answers nothing until the queue is closed.
  def gated_server
    gate = Queue.new
    [fault_server { gate.pop }, gate]
  end

  def blocked_thread(&)
    Thread.new(&).tap do |thread|
      thread.report_on_exception = false
      wait_until("the thread to block") { thread.status == "sleep" }
    end
  end

  def assert_same_pairs(expected, actual) = assert_equal(expected.sort, actual.sort)

  # The script finds `build`, which makes an AsyncProducer for the server.
  def spawn_script(server, script)
    spawn_ruby(<<~RUBY + script)
      require "telekinesis"
      OPTIONS = #{connection(server).inspect}.freeze
      def build(**options) = Telekinesis::Producer::AsyncProducer.create(OPTIONS.merge(options))
    RUBY
  end

  def run_script(server, script) = spawn_script(server, script).tap { assert_predicate _1, :success?, _1.output }
  def values_at(server) = server.accepted.map(&:last)
end
