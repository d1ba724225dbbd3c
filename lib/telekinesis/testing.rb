# frozen_string_literal: true

require_relative "../telekinesis"
require_relative "testing/producers"
require_relative "testing/backend"

module Telekinesis
  # Running producers and consumers without AWS: see {Backend}.
  module Testing
    # The seconds after which a wait raises.
    PATIENCE = 30

    TIMEOUT = Options.duration(default: PATIENCE)
    private_constant :TIMEOUT

    @backend = nil

    class << self
      # @return [Backend, nil]
      attr_reader :backend

      # Turns every producer, and every consumer that is run from now on, to this backend, whatever its options.
      # nil turns them back. What producers have buffered goes to the old backend, and not to the next test or to AWS.
      def backend=(backend)
        raise ArgumentError, "backend= takes a Testing::Backend or nil" unless backend.nil? || backend.is_a?(Backend)

        @backend&.retire unless backend.equal?(@backend)
        Native::Backend.redirect_to(backend&.native_backend)
        @backend = backend
      end

      # Runs the block, and waits for an event that comes of it.
      #
      # @example
      #   Testing.wait_for("consumer.lease_lost", shard_id:) { kinesis.lose_lease("app", shard_id) }
      # @param pattern [String, Regexp] as for {Telekinesis.subscribe}
      # @param payload [Hash] fields that the event must have, compared with `===`
      # @return [Events::Event]
      # @raise [Error] after `timeout` seconds
      def wait_for(pattern, timeout: nil, **payload)
        raise ArgumentError, "wait_for needs a block that causes the event, or could miss it" unless block_given?

        timeout = Options.value(:timeout, timeout, TIMEOUT)
        events = Thread::Queue.new
        Reporter.flush
        subscription = Telekinesis.subscribe(pattern) { |event| events << event if fits?(event, payload) }
        yield
        take(events, timeout) or raise Error, "no event #{pattern.inspect} with #{payload} came in #{timeout} s"
      ensure
        subscription&.unsubscribe
      end

      # @api private
      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

      # @api private
      def stream_name(name_or_arn) = name_or_arn.to_s.rpartition(":stream/").last

      private

      def fits?(event, payload)
        payload.all? { |field, wanted| wanted === event.payload[field] } # rubocop:disable Style/CaseEquality
      end

      # Queue#pop has no timeout in Ruby 3.1.
      def take(queue, seconds)
        taker = Threads.start("wait") { queue.pop }
        taker.join(seconds)&.value
      ensure
        queue.close
      end
    end
  end
end
