# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # Passes each item to any number of inboxes.
    #
    # @api private
    class Branches
      def self.to(inboxes) = inboxes.one? ? inboxes.first : new(inboxes)

      def initialize(inboxes)
        @inboxes = inboxes
      end

      def <<(item)
        @inboxes.each { |inbox| inbox << item }
        nil
      end
    end
  end
end
