# frozen_string_literal: true

module Telekinesis
  module Consumer
    # Stores how far one processor has got. Any thread may use it.
    class Checkpointer
      SUB_SEQUENCE_NUMBER = Options.integer(0.., default: 0)
      private_constant :SUB_SEQUENCE_NUMBER

      # @api private
      def initialize(native, shard_id)
        @native = native
        @shard_id = shard_id
        @processing_thread = nil
      end

      # Returns once the position is stored. One behind the stored position changes nothing.
      #
      # @param position [Record, String, Integer, nil] a record or its sequence number. Nothing means, inside
      #   `process_records`, through this batch, and anywhere else through the last batch that returned.
      # @raise [LeaseLostError] if this processor no longer has the shard
      # @raise [ArgumentError] for a position outside what was delivered
      def checkpoint(position = nil, sub_sequence_number = nil)
        case position
        when nil then @native.through_batch(Thread.current.equal?(@processing_thread))
        when Record, ExtendedSequenceNumber then checkpoint_at(position)
        when String, Integer
          sub_sequence_number = Options.value(:sub_sequence_number, sub_sequence_number, SUB_SEQUENCE_NUMBER)
          @native.through_position(position.to_s, sub_sequence_number)
        else raise ArgumentError, "checkpoint takes a record, a sequence number or nothing, not a #{position.class}"
        end
      end

      def inspect = "#<#{self.class} #{@shard_id}>"

      # Marks the block as the inside of `process_records`.
      #
      # @api private
      def processing
        @processing_thread = Thread.current
        yield
      ensure
        @processing_thread = nil
      end

      private

      def checkpoint_at(position)
        if position.is_a?(Record) && position.shard_id != @shard_id
          raise ArgumentError, "a record of #{position.shard_id} cannot checkpoint #{@shard_id}"
        end

        @native.through_position(position.sequence_number, position.sub_sequence_number)
      end
    end
  end
end
