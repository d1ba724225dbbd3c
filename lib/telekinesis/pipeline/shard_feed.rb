# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # The processor of one shard for a {KinesisSource}. It knows the last record that went into the pipeline, and
    # checkpoints only by naming such a record.
    #
    # @api private
    class ShardFeed
      # @return [Consumer::Record, nil] the last record that went in, unless it is checkpointed
      def pending = (@fed unless @fed.equal?(@stored))

      # @param barrier [#call] returns once the steps have flushed all that went in, or raises {Halt}
      # @param feed [Proc] takes each record
      # @param on_error [Proc] takes what `feed` raised
      # @param on_end [Proc] takes this processor, when it gets no more records
      def initialize(barrier:, feed:, on_error:, on_end:)
        @barrier = barrier
        @feed = feed
        @on_error = on_error
        @on_end = on_end
        @checkpointer = @fed = @stored = nil
        @leaving = @skipping = false
      end

      # Leaves the rest of a batch, which may be minutes of work, for whoever reads the shard next.
      def leave = (@leaving = true)

      def process_records(input)
        @checkpointer = input.checkpointer
        # Once one record is left out no later one may go in, or its checkpoint would cover the gap.
        input.records.each do |record|
          break if @skipping

          @feed.call(record)
          @fed = record
          @skipping = @leaving
        end
      rescue Exception => e # rubocop:disable Lint/RescueException -- it fails the pipeline, not this processor
        @skipping = true
        @on_error.call(e)
      end

      def shutdown(input)
        @on_end.call(self)
        return if input.shutdown_reason == :ZOMBIE || !(record = pending)

        @barrier.call
        checkpoint(record)
      rescue Halt
        raise Error, "its pipeline has failed"
      end

      # @param record [Consumer::Record] what {#pending} gave before the barrier
      def checkpoint(record)
        @checkpointer.checkpoint(record)
        @stored = record
      rescue Consumer::LeaseLostError
        leave
      end
    end
  end
end
