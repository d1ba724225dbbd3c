# frozen_string_literal: true

module Telekinesis
  module Producer
    # Closes several producers' engines side by side, for a process that is about to end.
    #
    # @api private
    class Drain
      # @param close_timeouts [Hash{Native::AsyncEngine => Numeric}] which count from now
      def initialize(close_timeouts)
        began = now
        @deadlines = close_timeouts.transform_values { |timeout| began + timeout }
      end

      # If it is interrupted it may be called again, and keeps its deadlines.
      def wait
        @deadlines.each_key(&:shutdown)
        @deadlines.each { |engine, deadline| engine.close([deadline - now, 0].max) }
        Reporter.flush
      end

      def expire = @deadlines.transform_values! { now }

      # @return [Array<DeliveryError>] one for each producer that still has records, which leave its buffer
      def take_leftovers
        @deadlines.each_key.filter_map do |engine|
          engine.raise_leftovers
        rescue DeliveryError => e
          e
        end
      end

      private

      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
end
