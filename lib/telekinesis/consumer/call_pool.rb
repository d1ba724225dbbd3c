# frozen_string_literal: true

module Telekinesis
  module Consumer
    # The threads that call processors: as many as there have been calls at once, which the engine bounds.
    #
    # @api private
    class CallPool
      KILLED = "its thread was killed"

      def initialize
        @calls = Thread::Queue.new
        @vacancies = Thread::Queue.new
        @forks = Native.forks
      end

      # For one thread. The block returns nil, or why it failed.
      def post(reply, &call)
        @vacancies.empty? ? Threads.start("processor") { serve } : @vacancies.pop
        @calls << [reply, call]
      end

      def close = @calls.close

      # Whether the current thread is one of these.
      def inside? = Thread.current.thread_variable_get(:telekinesis_pool).equal?(self)

      private

      def serve
        Thread.current.thread_variable_set(:telekinesis_pool, self)
        # A child that was forked inside a call has only this thread, and ends with the call.
        nil while @forks == Native.forks && serve_next
      end

      def serve_next
        reply, call = @calls.pop
        return false unless reply

        failure = KILLED
        failure = call.call
        # Before the reply, which lets the next call come.
        @vacancies << true
      ensure
        reply&.finish(failure)
      end
    end
  end
end
