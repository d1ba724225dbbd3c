# frozen_string_literal: true

module Telekinesis
  module Producer
    # Buffers records and writes them in the background. Threads, fibers and forked children may share one.
    #
    # Every record that it accepts ends one way: confirmed by Kinesis, or handed back to the application, through the
    # failure handler or in a {DeliveryError}. What is still buffered when the process exits is flushed.
    #
    # @example
    #   producer = Telekinesis::Producer::AsyncProducer.create(stream: "events")
    #   producer.put("user-1", "signed up")
    #   producer.close
    class AsyncProducer
      # The most records that Kinesis takes in one request.
      MAX_PUT_RECORDS_SIZE = Settings::MOST_RECORDS_IN_A_REQUEST

      SECONDS = Options.duration
      private_constant :SECONDS

      # @return [Object, nil]
      attr_reader :failure_handler

      # Makes no network call and starts no thread.
      #
      # @param options [Hash] those of {SyncProducer.create}, and these
      # @option options [Object] :failure_handler takes given-up records; see {NoopFailureHandler} for its methods.
      #   Without one, `retries:` has no limit by default.
      # @option options [Numeric] :send_every_ms (100) the longest that a record waits for company
      # @option options [Integer] :queue_size (100_000) most unsettled records
      # @option options [Integer] :max_buffer_bytes (32 MiB) most bytes of unsettled keys and values
      # @option options [Symbol] :on_full (:block) with `:reject`, a put to a full buffer returns false
      # @option options [Numeric] :close_timeout (25) the seconds that {#close}, or exit, waits
      # @raise [ArgumentError] for an unknown option, a wrong value, or a handler that lacks a method
      def self.create(options = {}) = new(options)

      # @api private
      def self.finalizer_for(engine) = proc { engine.shutdown }

      # @see create
      def initialize(options = {})
        options = Options.parse(options, Settings::ASYNC)
        # The native `put` reads this one.
        @engine = nil
        @connection = Connection.new(options)
        @settings = Settings.for_async(options)
        @failure_handler, @close_timeout = options.values_at(:failure_handler, :close_timeout)
        @rejecting = options[:on_full] == :reject
        @closed = false
      end

      # @return [String] the stream's name or ARN
      def stream = @connection.stream

      # @!method put(key, value)
      #   Copies one record into the buffer. While that is full it waits, unless `on_full:` is `:reject`.
      #   @param key [#to_s] the partition key, of 1 to 256 characters
      #   @param value [#to_s] sent byte for byte
      #   @return [Boolean] false, and the record is not queued, after {#shutdown} or when it is rejected
      #   @raise [ArgumentError] for a record that Kinesis can never accept
      #   @raise [DeliveryError] rather than wait for room that given-up records take. This record is not queued.

      # Copies the records into the buffer. One that Kinesis can never accept is reported as failed.
      #
      # @param pairs [Hash, Enumerable<Array(#to_s, #to_s)>] keys and values
      # @return [Boolean] false if none was queued: after {#shutdown}, or when they do not all fit and are rejected
      # @raise [DeliveryError] as {#put} does, or if {#close} runs out of time meanwhile. Its records include the
      #   pairs that were read and not queued, with the code "NotQueued".
      def put_all(pairs)
        Settings.check_pairs(pairs)
        while (engine = open_engine)
          queued = engine.batch { enqueue(engine, pairs) }
          return queued unless queued.nil?
        end
        false
      end

      # Waits until all that was put before the call is settled, and the handler has run for what failed.
      #
      # @param timeout [Numeric, nil] seconds
      # @return [Boolean] false on time-out, and at once from the failure handler, which cannot wait for itself
      # @raise [DeliveryError] if records were given up and no handler took them
      def flush(timeout: nil)
        seconds = Options.value(:timeout, timeout, SECONDS)
        wait_for { |engine| engine.flush(seconds).tap { engine.raise_held } }
      end

      # Stops accepting and drains the buffer. What is left at the deadline is given up. It may be called again.
      #
      # @param timeout [Numeric, nil] seconds; by default, the `close_timeout:` option
      # @return [Boolean] whether it drained in time
      # @raise [DeliveryError] if records were given up and no handler took them
      def close(timeout: nil)
        seconds = Options.value(:timeout, timeout, SECONDS) || @close_timeout
        shutdown
        wait_for do |engine|
          drained = engine.close(seconds)
          Reporter.flush
          engine.raise_held
          drained
        end
      end

      # Stops accepting, and drains in the background.
      #
      # @param block [Boolean] whether to {#await} as well
      # @return [Boolean] true if it blocked and the buffer drained
      def shutdown(block = false, seconds = 2) # rubocop:disable Style/OptionalBooleanParameter
        @closed = true
        @engine&.shutdown
        block ? await(seconds) : false
      end

      # Waits for the buffer to drain. It gives up no record and raises no {DeliveryError}.
      #
      # @return [Boolean] false on time-out, or if given-up records are held for {#flush} or {#close} to raise
      def await(seconds)
        seconds = Options.value(:seconds, seconds, SECONDS)
        wait_for { |engine| engine.drain(seconds) }
      end

      # @return [Integer] the records in the buffer: waiting, in flight, or given up and not yet handed back
      def queue_size = running_engine&.queue_size || 0

      # @return [Hash{Symbol => Integer}] this process's counters, which docs/producers.md lists
      def stats = JSON.parse(running_engine&.stats || Native::AsyncEngine.empty_stats, symbolize_names: true)

      def inspect = "#<#{self.class} stream=#{stream.inspect} queue_size=#{queue_size}#{" closed" if @closed}>"

      private

      def enqueue(engine, pairs)
        return engine.put_pairs(pairs.to_a.dup) if @rejecting || pairs.is_a?(Array) || pairs.is_a?(Hash)

        # It may be endless, or larger than memory.
        pairs.each_entry { |pair| engine.put_pairs([pair]) }
        true
      end

      def wait_for
        engine = running_engine
        engine.nil? || (!engine.handler_thread? && yield(engine))
      end

      def running_engine = (@engine if @engine&.ours?)

      # An engine that accepts records, or nil. There is a new one after a fork, and after the flush at exit.
      def open_engine
        until (engine = @engine)&.open?
          handler = Threads.current?(FailureDispatcher::THREAD)
          may_start = !@closed && !engine&.handler_thread? && Lifecycle.admit(wait: !@rejecting, urgent: handler)
          # A handler that ignored a false would lose its records.
          raise Error, "the producer for stream #{stream} is closing, and cannot take records" if handler && !may_start
          return unless may_start

          Thread.handle_interrupt(Object => :never) { start_engine(engine) }
        end
        engine
      end

      def start_engine(stale)
        engine = Native::AsyncEngine.new(@connection.open, @settings, @rejecting)
        return engine.shutdown unless Lifecycle.add_producer(engine, @connection, @close_timeout)

        FailureDispatcher.new(engine, @failure_handler, stream).start if @failure_handler
        return engine.shutdown if !install(stale, engine) || @closed

        # Once the application lets go of the producer, the engine sends what it has and ends.
        ObjectSpace.define_finalizer(@anchor = Object.new, self.class.finalizer_for(engine))
      end
    end
  end
end
