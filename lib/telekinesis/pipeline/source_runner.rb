# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # Makes the calls to one {Source}.
    #
    # @api private
    class SourceRunner
      attr_reader :count

      def initialize(source, next_inboxes)
        @source = source
        @next_inboxes = next_inboxes
        @count = 0
        @interrupted = false
        @reader = nil
        @lock = Mutex.new
      end

      def run
        begin
          Thread.handle_interrupt(Halt => :on_blocking) { read }
        rescue Halt
          raise unless @interrupted
        end
        @next_inboxes.each(&:feeder_ended)
      end

      # It may block, and is called once.
      def stop
        return @source.stop if @source.respond_to?(:stop)

        @lock.synchronize do
          @reader&.raise(Halt)
          @interrupted = true
        end
      end

      # Its next item finds the queues closed.
      def halt = nil

      def queue_depth = 0

      private

      def read
        outlet = Branches.to(@next_inboxes)
        return unless reading(Thread.current)

        # With `each`, a `yield key, value` would lose its value.
        @source.each_entry do |item|
          outlet << item
          @count += 1
          unwind if @interrupted
        end
      ensure
        Thread.handle_interrupt(Halt => :never) { reading(nil) }
      end

      def reading(thread)
        @lock.synchronize do
          @reader = thread
          !@interrupted
        end
      end

      # Takes the pending interrupt here, or it would strike inside the source's `ensure`.
      def unwind
        Thread.handle_interrupt(Halt => :immediate) { Thread.pass }
        raise Halt
      end
    end
  end
end
