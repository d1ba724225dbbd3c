# frozen_string_literal: true

module Telekinesis
  # Winds down what is still running when the process exits.
  #
  # @api private
  module Lifecycle
    @consumers = {}.compare_by_identity

    class << self
      # @param consumer [#stop_at_exit] which does nothing in a forked child
      def add_consumer(consumer)
        @consumers[consumer] = true
        at_exit { wind_down }
      end

      def remove_consumer(consumer)
        @consumers.delete(consumer)
      end

      private

      def wind_down
        @consumers.keys.map { |consumer| Threads.start("exit") { consumer.stop_at_exit } }.each(&:join)
        Reporter.flush
      end
    end
  end
end
