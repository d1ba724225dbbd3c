# frozen_string_literal: true

module Telekinesis
  # The thread that passes the Rust side's log lines and events on to Ruby.
  #
  # @api private
  module Reporter
    # A logger's level can change at any time, and it tells nobody.
    SECONDS_BETWEEN_LEVEL_CHECKS = 2

    class << self
      def start
        Logging.publish_level
        Threads.start_once("reporter") do
          @thread = Thread.current
          loop { report_next }
        end
      end

      # Waits until all that was reported so far is out.
      def flush
        Native.flush_reports if Threads.running?("reporter") && Thread.current != @thread
      end

      private

      def report_next
        severity, text = Native.next_report(SECONDS_BETWEEN_LEVEL_CHECKS)
        if severity
          Logging.log(Logging::SEVERITIES.fetch(severity), text)
        elsif text
          Events.publish(**JSON.parse(text, symbolize_names: true))
        end
        Logging.publish_level
      end
    end

    @thread = nil
  end
end
