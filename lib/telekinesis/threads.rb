# frozen_string_literal: true

module Telekinesis
  # Starts the gem's own threads.
  #
  # @api private
  module Threads
    @started = {}

    class << self
      def start(name, &work)
        # A thread inherits its creator's interrupt mask, and a masked thread would keep Ruby from exiting.
        thread = Thread.new { Thread.handle_interrupt(Object => :immediate) { work.call } }
        thread.name = "telekinesis-#{name}"
        thread.thread_variable_set(:fork_safe, true) # or Puma warns of it after preloading
        thread
      end

      # Starts the thread unless this process has one of that name. It takes no lock, so a trap may call it.
      def start_once(name, &)
        return if running?(name)

        @started[name] = Native.forks
        start(name, &)
      end

      def running?(name) = @started[name] == Native.forks

      # Ruby has no way to ask, but refuses to lock inside a trap.
      def in_trap?
        Mutex.new.synchronize { false }
      rescue ThreadError
        true
      end
    end
  end
end
