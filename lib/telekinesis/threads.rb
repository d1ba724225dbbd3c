# frozen_string_literal: true

module Telekinesis
  # Starts the gem's own threads.
  #
  # @api private
  module Threads
    SECONDS_BEFORE_REPLACING = 0.1

    @started = {}

    class << self
      # @param replace [Boolean] whether another thread takes up the work if this one is killed or raises
      def start(name, replace: false, &work)
        thread = Thread.new do
          Thread.current.thread_variable_set(:telekinesis, name)
          # A thread inherits its creator's interrupt mask, and a masked thread would keep Ruby from exiting.
          Thread.handle_interrupt(Object => :immediate) { replace ? finish_or_replace(name, work) : work.call }
        end
        thread.name = "telekinesis-#{name}"
        thread.thread_variable_set(:fork_safe, true) # or Puma warns of it after preloading
        thread
      end

      # Starts the thread unless this process has one of that name. It takes no lock, so a trap may call it.
      def start_once(name, replace: false, &work)
        return if running?(name)

        @started[name] = Native.forks
        start(name, replace:, &work)
      end

      # Runs the block again after each TERM, which supervisors repeat, and raises that once the block is through.
      def through_term
        term = nil
        begin
          yield
        rescue SignalException => e
          raise unless e.signo == Signal.list.fetch("TERM")

          term = e
          retry
        end
        raise term if term
      end

      def current?(name) = Thread.current.thread_variable_get(:telekinesis) == name
      def running?(name) = @started[name] == Native.forks

      # Ruby has no way to ask, but refuses to lock inside a trap.
      def in_trap?
        Mutex.new.synchronize { false }
      rescue ThreadError
        true
      end

      private

      def finish_or_replace(name, work, pause: 0)
        forks = Native.forks
        sleep pause if pause.positive?
        work.call
        finished = true
      ensure
        if !finished && forks == Native.forks && Thread.main.alive?
          start(name) { finish_or_replace(name, work, pause: SECONDS_BEFORE_REPLACING) }
        end
      end
    end
  end
end
