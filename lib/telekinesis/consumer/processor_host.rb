# frozen_string_literal: true

module Telekinesis
  module Consumer
    # Turns the engine's calls for one shard into calls on the user's processor.
    #
    # @api private
    class ProcessorHost
      def initialize(shard_id, factory)
        @shard_id = shard_id
        @factory = factory
        @processor = nil
      end

      def init(native_checkpointer, *checkpoint)
        @checkpointer = Checkpointer.new(native_checkpointer, @shard_id)
        processor = @factory.call
        unless processor.respond_to?(:process_records)
          raise Error, "the block of KCL.new must return a processor, which answers process_records, " \
                       "not a #{processor.class}"
        end

        @processor = processor
        extended_sequence_number = ExtendedSequenceNumber.new(*checkpoint)
        notify(:init, InitializationInput.new(shard_id: @shard_id, extended_sequence_number:))
      end

      def process_records(batch, millis_behind_latest, shard_end)
        input = ProcessRecordsInput.new(shard_id: @shard_id, checkpointer: @checkpointer,
                                        records: batch.records, millis_behind_latest:, shard_end:)
        @checkpointer.processing { @processor.process_records(input) }
      end

      def shutdown(shutdown_reason)
        notify(:shutdown, ShutdownInput.new(shard_id: @shard_id, checkpointer: @checkpointer, shutdown_reason:))
      end

      private

      # These methods may be absent, or take no argument.
      def notify(name, input)
        return unless @processor.respond_to?(name)

        method = Kernel.instance_method(:method).bind_call(@processor, name)
        method.arity.zero? ? method.call : method.call(input)
      end
    end
  end
end
