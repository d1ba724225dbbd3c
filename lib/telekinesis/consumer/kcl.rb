# frozen_string_literal: true

module Telekinesis
  # Reading a stream: see {KCL}.
  module Consumer
    # A worker. Those with one `app` share a stream's shards and its checkpoints, through a DynamoDB table.
    # Delivery is at least once, in order within a shard, and parents before children.
    #
    # @example
    #   KCL.new(stream: "events", app: "example") { Block.new { |records| save(records) } }.run
    class KCL
      TIMEOUT = Options.duration
      private_constant :TIMEOUT

      # Makes no network call and starts no thread.
      #
      # @param options [Hash] see docs/consumer.md
      # @yieldreturn [BaseProcessor] a new processor, for each shard that the worker takes
      def initialize(options = {}, &factory)
        raise ArgumentError, "KCL.new needs a block that returns a processor" unless factory

        @configuration = Configuration.new(options)
        @factory = factory
        @dispatcher = nil
        @stopped_in = nil
      end

      # Consumes until {#shutdown}. Ctrl-C, TERM or any other interrupt stops it cleanly first.
      #
      # @return [Thread, nil] the thread that it runs on, if `background`
      # @raise [Aws::KinesisError, StreamMismatchError] for an error that cannot pass, at start-up
      def run(background = false) # rubocop:disable Style/OptionalBooleanParameter -- the JRuby gem's signature
        raise Error, "this worker has been run already; make a new one" if dispatcher

        @dispatcher = Dispatcher.new(@configuration, @factory)
        @dispatcher.stop if @stopped_in == Native.forks
        background ? Threads.start("run") { @dispatcher.join } : @dispatcher.join
      end

      # Finishes the batches under way, lets each processor checkpoint, and releases the leases.
      # From a trap or a processor it only asks, and returns at once.
      #
      # @param timeout [Numeric, nil] seconds; by default 25, or `shutdown_grace_millis`
      # @return [Boolean, nil] false if a batch outlasted the timeout, whose lease then expires; nil if it only asked
      def shutdown(timeout: nil)
        timeout = Options.value(:timeout, timeout, TIMEOUT)
        @stopped_in = Native.forks
        return true unless dispatcher

        dispatcher.stop(timeout)
        dispatcher.wait unless dispatcher.inside? || Threads.in_trap?
      end

      # @return [Hash{String => Hash}] for each shard that the worker holds, its `state`, `position`, `checkpoint`,
      #   `lag` in seconds, count of `records`, and the reason for a `stall` if there is one
      def stats
        shards = dispatcher ? dispatcher.stats.fetch(:shards) : {}
        shards.to_h { |shard_id, shard| [shard_id.to_s, shard.merge(state: shard.fetch(:state).to_sym)] }
      end

      def inspect = "#<#{self.class} stream=#{@configuration.stream.inspect} app=#{@configuration.app.inspect}>"

      private

      # A forked child does not run its parent's worker.
      def dispatcher = (@dispatcher unless @dispatcher&.inherited?)
    end
  end
end
