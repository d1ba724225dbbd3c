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
    SECONDS_BETWEEN_LOOKS = 0.01

    # `Process.daemon` ends the parent without running its exit hooks.
    module FlushBeforeDaemon
      def daemon(*)
        Lifecycle.with_producers_drained do |errors|
          raise Producer::DeliveryError.merge(errors) unless errors.empty?

          super
        end
      end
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

      def add_producer(engine, connection, close_timeout)
        @producers.keys.select(&:finished?).each { |finished| @producers.delete(finished) }
        @producers[engine] = Producing.new(connection, close_timeout)
        arm
      end

      def producer_connections = our_producers.transform_values(&:connection)

      # Whether a producer may start an engine, which it may only if that can still be drained.
      #
      # @param wait [Boolean] whether to wait for a drain to end, so that busy threads cannot prolong it
      # @param urgent [Boolean] for a failure handler, which the drain itself waits for
      def admit(wait:, urgent:)
        until urgent || !@draining_thread&.alive? || @draining_thread == Thread.current
          return false unless wait

          sleep SECONDS_BETWEEN_LOOKS
        end
        # The main thread ends with the last exit hook.
        Thread.main.alive? && @rounds < MOST_ROUNDS
      end

      # Yields an error for each producer that had records left over, while other threads' puts wait.
      def with_producers_drained
        @draining_thread = Thread.current
        yield drain_producers
      ensure
        @draining_thread = nil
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
        begin
          stop_consumers
        ensure
          with_producers_drained { |errors| fail_exit(errors, reason) }
        end
      rescue SignalException
        # A second Ctrl-C ends the wait, but must not hide what is lost.
        fail_exit(drain_producers(patient: false), reason)
        raise
      end

      # All are asked before any is awaited. No thread is started, since a child forked from a thread cannot.
      def stop_consumers
        consumers = @consumers.keys
        consumers.each(&:ask_to_stop)
        consumers.each(&:stop_and_wait)
      end

      # They drain side by side, so each timeout counts from now.
      def drain_producers(patient: true)
        began = now
        producers = our_producers.transform_values(&:close_timeout)
        producers.each_key(&:shutdown)
        producers.each { |engine, timeout| engine.close(patient ? [began + timeout - now, 0].max : 0) }
        Reporter.flush
        producers.filter_map { |engine, _| leftovers_of(engine) }
      end

      def leftovers_of(engine)
        engine.raise_leftovers
      rescue Producer::DeliveryError => e
        e
      end

      def fail_exit(errors, reason)
        return if errors.empty?

        # Not `warn`, which -W0 silences.
        errors.each { |error| $stderr.write("#{error.message} (#{error.class})\n") }
        exit(false) if reason.nil? || (reason.is_a?(SystemExit) && reason.success?)
      end

      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end

    arm
    Process.singleton_class.prepend(FlushBeforeDaemon)
  end
end
