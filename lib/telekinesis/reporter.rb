# frozen_string_literal: true

module Telekinesis
  # The thread that passes the Rust side's log lines and events on to Ruby.
  #
  # @api private
  module Reporter
    # A logger's level can change and ActiveSupport can be loaded at any time, and neither tells anybody.
    SECONDS_BETWEEN_CHECKS = 2
    THREAD = "reporter"

    class << self
      def start
        publish_interests
        # A listener or a logger may end the thread, and the others still need one.
        Threads.start_once(THREAD, replace: true) { serve }
      end

      # Waits until all that was reported so far is out.
      def flush
        Native.flush_reports if Threads.running?(THREAD) && !Threads.current?(THREAD)
      end

      private

      def serve
        forks = Native.forks
        # A child that a listener forks must not carry on its parent's loop.
        report_next while forks == Native.forks
      end

      def report_next
        severity, text = Native.next_report(SECONDS_BETWEEN_CHECKS)
        if severity
          Logging.log(Logging::SEVERITIES.fetch(severity), text)
        elsif text
          Events.publish(**JSON.parse(text, symbolize_names: true, freeze: true))
        end
        publish_interests
      end

      def publish_interests
        Logging.publish_level
        Events.publish_interest
      end
    end
  end
end
