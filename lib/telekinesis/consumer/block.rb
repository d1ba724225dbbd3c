# frozen_string_literal: true

module Telekinesis
  module Consumer
    # A processor made of a block.
    #
    # @example
    #   Block.new { |records, checkpointer, millis_behind| checkpointer.checkpoint }
    #   Block.new { |records| save(records) } # it cannot checkpoint, so each batch that returns is checkpointed
    class Block < BaseProcessor
      def initialize(&block)
        raise ArgumentError, "Block.new needs a block" unless block

        super(&nil)
        @block = block
        kinds = block.parameters.map(&:first)
        @arguments = kinds.include?(:rest) ? 3 : kinds.count { |kind| %i[req opt].include?(kind) }
      end

      def process_records(input)
        @block.call(*[input.records, input.checkpointer, input.millis_behind_latest].first(@arguments))
        input.checkpointer.checkpoint if @arguments < 2
      end
    end
  end
end
