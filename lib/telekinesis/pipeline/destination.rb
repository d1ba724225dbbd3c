# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # A step that items go to. A subclass implements `write(item)`, and may implement these:
    #
    # - `flush` makes what it holds durable, or pushes it on. It comes before each checkpoint, and before `finish`.
    # - `finish` says that the input is over. It is not called once the pipeline has failed.
    #
    # All three are called on one thread.
    class Destination
      # Passes the item, which may be any object, to each next step. It waits while one of their queues is full.
      #
      # @return [void]
      def push(item) = @telekinesis_outlet << item

      # Sends what it pushes to the outlet. A pipeline calls this; so can a test of one step, with an Array.
      #
      # @param outlet [#<<]
      # @return [self]
      def push_to(outlet)
        @telekinesis_outlet = outlet
        self
      end

      # Leaves the items that it holds out, since errors quote it.
      def inspect = "#<#{self.class}>"
    end
  end
end
