# frozen_string_literal: true

module Telekinesis
  module Testing
    # Streams and lease tables in this process. The real producers and consumer run on it: give it as their
    # `endpoint:`, or set {Testing.backend}. It needs no region or credentials.
    #
    # What reads or changes a stream first waits for the async producers (see {#settle}), so a test needs no sleep.
    class Backend
      SHARDS = Options.integer(1..100_000)
      # A fault's target is a stream's name, or this.
      OUTAGE = nil
      private_constant :SHARDS, :OUTAGE

      # @api private
      attr_reader :native_backend

      def initialize
        @native_backend = Native::Backend.new
        @producers = Producers.new(self)
        @faults = {}
      end

      # @return [String] the name
      def create_stream(stream, shards: 1)
        native_backend.create_stream(stream.to_s, Options.value(:shards, shards, SHARDS))
        stream.to_s
      end

      def delete_stream(stream)
        settle
        native_backend.delete_stream(stream.to_s)
        @faults.delete(Testing.stream_name(stream))
        nil
      end

      # @return [Array<String>] the ids of the open shards, neighbours side by side
      def shards(stream) = native_backend.open_shards(stream.to_s)

      # @return [Array<String>] the ids of the two children
      def split_shard(stream, shard_id = shards(stream).first)
        settle
        native_backend.split_shard(stream.to_s, shard_id)
      end

      # @return [String] the id of the child
      def merge_shards(stream, shard_id = shards(stream).fetch(0), neighbour_id = shards(stream).fetch(1))
        settle
        native_backend.merge_shards(stream.to_s, shard_id, neighbour_id)
      end

      # Writes a record at once, as input for a test.
      #
      # @return [Producer::SyncProducer::PutResult]
      def put(stream, key, value)
        settle
        Producer::SyncProducer.create(stream: stream.to_s, endpoint: self, retries: 0).put(key, value)
      end

      # Waits until async producers have written or given up what they have buffered, except for a stream that is
      # throttled or out, and until their failure handlers and the listeners to events have run.
      def settle
        @producers.flush { |stream| refusing?(stream) }
        Reporter.flush
        nil
      end

      # @return [Array<Consumer::Record>] all that was written, in that order, with aggregates unpacked
      def records(stream)
        settle
        native_backend.records(stream.to_s)
      end

      # Runs processors from the oldest record to the newest, shuts them down, and raises what any of them raised.
      #
      # @param options [Hash] a consumer's. With `app:` it resumes from that application's checkpoints.
      # @yieldreturn [Consumer::BaseProcessor]
      def drain(stream, options = {}, &factory)
        raise ArgumentError, "drain needs a block that returns a processor" unless factory
        raise Error, "drain would never end, since stream #{stream} is throttled or out" if refusing?(stream)

        defaults = { app: "drain-#{Random.urandom(8).unpack1("H*")}", initial_position_in_stream: "TRIM_HORIZON" }
        configuration = Consumer::Configuration.new(options, defaults, { stream:, endpoint: self })
        settle
        Consumer::Dispatcher.new(configuration, factory, drain: true).join
        settle
      end

      # @return [Hash{String => String}] each shard's checkpoint: a sequence number, or a name such as "SHARD_END"
      def checkpoints(app) = native_backend.checkpoints(app.to_s).to_h

      # Drops all that the stream holds, as if its retention period had passed.
      def expire(stream)
        settle
        native_backend.expire(stream.to_s)
      end

      # Takes the shard from its worker, whose next checkpoint is refused. The worker can then take it again.
      def lose_lease(app, shard_id) = native_backend.lose_lease(app.to_s, shard_id)

      # Refuses the stream's puts and reads as throttled: for the block, or until called with `on: false`.
      # What async producers buffered before is spared, and each that is given records meanwhile is refused.
      def throttle(stream, on: true, &block) = fault(Testing.stream_name(stream), on, &block)

      # As {#throttle}, but fails every request to either service with HTTP 503.
      def outage(on: true, &block) = fault(OUTAGE, on, &block)

      # Ends the faults, and takes what producers have buffered.
      #
      # @api private
      def retire
        @faults.dup.each_key { |target| switch(target, false) }
        settle
      end

      def inspect = "#<#{self.class}>"

      private

      def refusing?(stream) = @faults.key?(OUTAGE) || @faults.key?(Testing.stream_name(stream))

      def fault(target, on)
        was_on = @faults.key?(target)
        change(target, on)
        return unless block_given?

        begin
          yield
        ensure
          change(target, was_on)
        end
      end

      def change(target, on)
        return if on == @faults.key?(target)

        # Or what a test shows would depend on when the producer happens to send.
        on ? settle : @producers.await_refusal(target, @faults[target])
        switch(target, on)
      end

      def switch(target, on)
        retries = @producers.retries
        target == OUTAGE ? native_backend.outage(on) : native_backend.throttle(target, on)
        on ? @faults[target] = retries : @faults.delete(target)
      end
    end
  end
end
