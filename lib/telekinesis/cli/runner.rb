# frozen_string_literal: true

module Telekinesis
  module CLI
    # Sees one worker through to its end, and acts on the signals of its process.
    class Runner
      # A trap may do very little, so it only posts the signal's name. A second Ctrl-C counts as QUIT.
      #
      # @return [Thread::Queue]
      def self.trap_signals
        events = Thread::Queue.new
        %i[TERM QUIT TTIN].each { |name| Signal.trap(name) { events << name } }
        Signal.trap(:INT) do
          events << :TERM
          Signal.trap(:INT) { events << :QUIT }
        end
        events
      end

      # @param link [Native::Link, nil] to the metrics server
      def initialize(events, link)
        @events = events
        @link = link
      end

      # @param dispatcher [Consumer::Dispatcher]
      # @return [Boolean] whether it stopped in time
      def run(dispatcher)
        @link&.report(dispatcher.worker)
        Threads.start("runner") do
          dispatcher.wait
        ensure
          @events << :ended
        end
        until (event = @events.pop) == :ended
          handle(event, dispatcher)
        end
        dispatcher.join
        dispatcher.wait
      end

      private

      def handle(event, dispatcher)
        case event
        when :TERM
          Logging.log(:info, "stopping once the batches under way are done") unless dispatcher.worker.stopping?
          dispatcher.stop
        when :QUIT then dispatcher.stop(0)
        when :TTIN then print_backtraces
        end
      end

      def print_backtraces
        lines = Thread.list.flat_map do |thread|
          ["Thread #{thread.name || thread.inspect} of process #{Process.pid}", *thread.backtrace&.map { "    #{_1}" }]
        end
        $stderr.write(lines.map { |line| "#{Logging.printable(line)}\n" }.join)
      end
    end
  end
end
