# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # Yields a stream's records, and checkpoints each only when every step downstream has handled and flushed all
    # that came of it.
    class KinesisSource < Source
      INTERVAL = Options.duration(default: 5, zero: false)
      EARLY_CHECKPOINTS = %i[auto_checkpoint dead_letter].freeze
      private_constant :INTERVAL, :EARLY_CHECKPOINTS

      # @param checkpoint_every [Numeric] seconds. It also checkpoints before a stop, a hand-off and a shard's end.
      # @param options [Hash] those of {Consumer::KCL}, but for `auto_checkpoint:` and `dead_letter:`
      def initialize(checkpoint_every: nil, **options)
        super()
        @interval = Options.value(:checkpoint_every, checkpoint_every, INTERVAL)
        @worker = Consumer::KCL.new(options) { new_shard_feed }
        refuse_early_checkpoints(options)
        @shard_feeds = {}.compare_by_identity
        @barrier = @feed = @error = nil
        @stopping = false
      end

      # @api private
      def checkpoint_after(barrier) = (@barrier = barrier)

      # Reads until {#stop}. The block is called on several threads at once, one for each shard.
      #
      # @yieldparam record [Consumer::Record]
      def each(&feed)
        raise Error, "a KinesisSource runs only in a pipeline; use Consumer::KCL to read a stream" unless @barrier

        @feed = feed
        consumer = Threads.start("pipeline-consumer") { consume }
        checkpoint until consumer.join(@interval)
        raise @error if @error
      ensure
        # A failed pipeline kills this thread if a call is stuck, whose lease must not be renewed for ever.
        @worker.shutdown if consumer
      end

      # Checkpoints, and releases the leases. It waits for the steps for as long as the pipeline does.
      def stop
        @stopping = true
        shard_feeds.each(&:leave)
        @worker.shutdown(timeout: Float::INFINITY)
      end

      private

      def refuse_early_checkpoints(options)
        given = [options, Options.symbolize(options[:options] || {})]
        name = EARLY_CHECKPOINTS.find { |early| given.any? { |level| level[early] } }
        raise ArgumentError, "#{name}: would checkpoint records before the steps have handled them" if name
      end

      def consume
        @worker.run
      rescue StandardError => e
        @error ||= e
      end

      def shard_feeds = @shard_feeds.keys

      def new_shard_feed
        shard_feed = ShardFeed.new(barrier: method(:flush_steps), feed: @feed, on_error: method(:fail_with),
                                   on_end: @shard_feeds.method(:delete))
        @shard_feeds[shard_feed] = true
        shard_feed.leave if @stopping
        shard_feed
      end

      def fail_with(error)
        @error ||= error
        stop
      end

      def flush_steps = @error ? raise(Halt) : @barrier.call

      # The positions are read first, so that the barrier comes after each of them.
      def checkpoint
        positions = shard_feeds.to_h { |shard_feed| [shard_feed, shard_feed.pending] }.compact
        return if positions.empty?

        flush_steps
        positions.each { |shard_feed, record| shard_feed.checkpoint(record) }
      rescue Halt
        nil # The pipeline has failed and is stopping the consumer, whose leases are worth the wait.
      end
    end
  end
end
