# frozen_string_literal: true

module Telekinesis
  # Winds down what is still running when the process exits: first the consumers, then the producers.
  #
  # Exit hooks run latest first, and one that is added meanwhile runs next. Ours is added at load, so it runs late.
  # It closes each producer's engine. A put from a later hook then starts a new engine, which adds our hook again.
  #
  # @api private
  module Lifecycle
    # Handlers that pass records to each other's producers could otherwise keep the process alive for ever.
    MOST_ROUNDS = 32
    # A drain that itself raises would otherwise be tried for ever.
    MOST_INTERRUPTIONS = 32
    SECONDS_BETWEEN_LOOKS = 0.01

    # `Process.daemon` ends the parent without running its exit hooks.
    module FlushBeforeDaemon
      def daemon(*) = Lifecycle.with_producers_drained { super }
    end

    Producing = Struct.new(:connection, :close_timeout)
    private_constant :Producing

    @consumers = {}.compare_by_identity
    @producers = {}.compare_by_identity
    @armed = false
    @rounds = 0
    @draining_thread = nil

    class << self
      # @param consumer [#ask_to_stop, #stop_and_wait] which do nothing in a forked child
      def add_consumer(consumer)
        @consumers[consumer] = true
        arm
        # Before the hooks that the application has added so far, which may close what processors use.
        at_exit { stop_consumers }
      end

      def remove_consumer(consumer)
        @consumers.delete(consumer)
      end

      # @return [Boolean] false if the last exit hook has run, so that nothing would drain the engine
      def add_producer(engine, connection, close_timeout)
        @producers.keys.select(&:finished?).each { |finished| @producers.delete(finished) }
        @producers[engine] = Producing.new(connection, close_timeout)
        arm
        Thread.main.alive?
      end

      def producer_connections = our_producers.transform_values(&:connection)

      # Whether a producer may start an engine, which it may only if that can still be drained.
      #
      # @param wait [Boolean] whether to wait for a drain to end, so that busy threads cannot prolong it
      # @param urgent [Boolean] for a failure handler, which the drain itself waits for
      def admit(wait:, urgent:)
        until urgent || !@draining_thread&.alive? || @draining_thread == Thread.current
          # The drain waits for the reporter, whose logger or listeners may put.
          return false if !wait || Threads.current?(Reporter::THREAD)

          sleep SECONDS_BETWEEN_LOOKS
        end
        # The main thread ends with the last exit hook.
        Thread.main.alive? && @rounds < MOST_ROUNDS
      end

      # Other threads' puts wait until it returns.
      #
      # @raise [Producer::DeliveryError] instead of yielding, if records are left over
      def with_producers_drained
        draining do |drain|
          drain.wait
          errors = drain.take_leftovers
          raise Producer::DeliveryError.merge(errors) unless errors.empty?

          yield
        end
      end

      private

      def our_producers = @producers.dup.keep_if { |engine, _| engine.ours? }

      def arm
        return if @armed

        at_exit { wind_down($!) } # rubocop:disable Style/SpecialGlobalVars
        @armed = true
      end

      def wind_down(reason)
        @armed = false
        @rounds += 1
        interruption = exception_from do
          stop_consumers
          # A logger or a listener may put what it hears.
          Reporter.flush
        end
        draining do |drain|
          interruption = wait_through_interruptions(drain) || interruption
          fail_exit(drain.take_leftovers, interruption || reason)
        end
        raise interruption if interruption
      end

      def exception_from
        yield
        nil
      rescue Exception => e # rubocop:disable Lint/RescueException -- it is raised once the records are safe
        e
      end

      # All are asked before any is awaited. No thread is started, since a child forked from a thread cannot.
      def stop_consumers
        consumers = @consumers.keys
        consumers.each(&:ask_to_stop)
        consumers.each(&:stop_and_wait)
      end

      def draining
        @draining_thread = Thread.current
        yield Producer::Drain.new(our_producers.transform_values(&:close_timeout))
      ensure
        @draining_thread = nil
      end

      # A repeated TERM, a trap that exits and a thread that aborts all raise here. Only Ctrl-C ends the wait.
      #
      # @return [Exception, nil] the last that was raised
      def wait_through_interruptions(drain)
        latest = nil
        MOST_INTERRUPTIONS.times do
          break unless (raised = exception_from { drain.wait })

          drain.expire if raised.is_a?(Interrupt)
          latest = raised
        end
        latest
      end

      def fail_exit(errors, reason)
        return if errors.empty?

        # Not `warn`, which -W0 silences.
        errors.each { |error| $stderr.write("#{error.message} (#{error.class})\n") }
        exit(false) if reason.nil? || (reason.is_a?(SystemExit) && reason.success?)
      end
    end

    arm
    Process.singleton_class.prepend(FlushBeforeDaemon)
  end
end
