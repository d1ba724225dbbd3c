# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # Makes the calls to one {Destination}.
    #
    # @api private
    class DestinationRunner
      attr_reader :count

      def initialize(destination, inbox, next_inboxes)
        @destination = destination.push_to(Branches.to(next_inboxes))
        @inbox = inbox
        @next_inboxes = next_inboxes
        @count = @taken = @flushed_at = 0
        @halted = false
      end

      def run
        until (sequel = write_next) == :finish
          next unless sequel

          flush
          @inbox.flushed
        end
        flush
        notify(:finish)
        @inbox.close
        @next_inboxes.each(&:feeder_ended)
      end

      def halt
        @halted = true
        @inbox.close
      end

      def queue_depth = @inbox.size + @taken - @count

      private

      def write_next
        items, sequel = @inbox.take
        return sequel if items.empty?

        @taken += items.size
        began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
        RailsApp.wrap { write(items) }
        @inbox.pace(items.size, Process.clock_gettime(Process::CLOCK_MONOTONIC) - began)
        sequel
      end

      # A `while` loop costs less than a block for each item.
      def write(items)
        first = @count
        while @count < @taken
          raise Halt if @halted

          @destination.write(items[@count - first])
          @count += 1
        end
      end

      def flush
        notify(:flush) if @flushed_at < @count
        @flushed_at = @count
      end

      def notify(name)
        raise Halt if @halted

        RailsApp.wrap { @destination.__send__(name) } if @destination.respond_to?(name, true)
      end
    end
  end
end
