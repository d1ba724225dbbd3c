# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # A step that items come from. A subclass implements `each`, and has ended when that returns.
    #
    # To stop it, the pipeline interrupts `each` after an item, or where it waits. A subclass that must choose the
    # moment implements `stop`, which is called from another thread, and has `each` return.
    class Source
      include Enumerable

      # Leaves the state out, since errors quote it.
      def inspect = "#<#{self.class}>"
    end
  end
end
