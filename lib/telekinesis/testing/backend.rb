# frozen_string_literal: true

module Telekinesis
  module Testing
    # Streams and lease tables in this process. The real producers and consumer run on it: give it as their
    # `endpoint:`, or set {Testing.backend}. It needs no region or credentials.
    class Backend
      SHARDS = Options.integer(1..100_000)
      private_constant :SHARDS

      # @api private
      attr_reader :native_backend

      def initialize
        @native_backend = Native::Backend.new
      end

      # @return [String] the name
      def create_stream(stream, shards: 1)
        native_backend.create_stream(stream.to_s, Options.value(:shards, shards, SHARDS))
        stream.to_s
      end

      def delete_stream(stream) = native_backend.delete_stream(stream.to_s)

      # @return [Array<String>] the ids of the open shards, neighbours side by side
      def shards(stream) = native_backend.open_shards(stream.to_s)

      # @return [Array<String>] the ids of the two children
      def split_shard(stream, shard_id = shards(stream).first) = native_backend.split_shard(stream.to_s, shard_id)

      # @return [String] the id of the child
      def merge_shards(stream, shard_id = shards(stream).fetch(0), neighbour_id = shards(stream).fetch(1))
        native_backend.merge_shards(stream.to_s, shard_id, neighbour_id)
      end

      # @return [Array<Consumer::Record>] all that was written, in that order, with aggregates unpacked
      def records(stream) = native_backend.records(stream.to_s)

      # Runs processors from the oldest record to the newest, shuts them down, and raises what any of them raised.
      #
      # @param options [Hash] a consumer's. With `app:` it resumes from that application's checkpoints.
      # @yieldreturn [Consumer::BaseProcessor]
      def drain(stream, **options, &factory)
        raise ArgumentError, "drain needs a block that returns a processor" unless factory

        defaults = { app: "drain-#{Random.urandom(8).unpack1("H*")}", initial_position_in_stream: "TRIM_HORIZON" }
        configuration = Consumer::Configuration.new(**defaults, **options, stream:, endpoint: self)
        Consumer::Dispatcher.new(configuration, factory, drain: true).join
      end

      # @return [Hash{String => String}] each shard's checkpoint: a sequence number, or a name such as "SHARD_END"
      def checkpoints(app) = native_backend.checkpoints(app.to_s).to_h

      # Drops all that the stream holds, as if its retention period had passed.
      def expire(stream) = native_backend.expire(stream.to_s)

      # Takes the shard from its worker, whose next checkpoint is refused.
      def lose_lease(app, shard_id) = native_backend.lose_lease(app.to_s, shard_id)

      # Refuses the stream's puts and reads as throttled: for the block, or until called with `on: false`.
      def throttle(stream, on: true, &block) = switch(on, block) { |state| native_backend.throttle(stream.to_s, state) }

      # Fails every request with HTTP 503: for the block, or until called with `on: false`.
      def outage(on: true, &block) = switch(on, block) { |state| native_backend.outage(state) }

      def inspect = "#<#{self.class}>"

      private

      def switch(on, during)
        yield on
        during&.call
      ensure
        yield false if during
      end
    end
  end
end
