# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # A pipeline's threads, from start to end. One thread of its own acts on every request and failure, so that
    # a trap may ask for a stop, and an interrupt cannot leave one half made.
    #
    # @api private
    class Supervisor
      # How long a signal or the process's exit waits for the steps to drain.
      SECONDS_TO_EXIT = 25
      # How long calls that are under way may go on after a failure.
      SECONDS_TO_HALT = 3

      # @param runners [Hash{Symbol => SourceRunner, DestinationRunner}]
      def initialize(runners)
        @runners = runners
        @messages = Thread::Queue.new
        @threads = {}
        @thread = @forks = @failure = nil
        @stopping = @reported = false
      end

      def start
        raise Error, "this pipeline has been started already; make a new one" if @thread

        Thread.handle_interrupt(Object => :never) do
          @forks = Native.forks
          Lifecycle.add_consumer(self)
          @thread = Threads.start("pipeline") { supervise }
        end
      end

      # Returns at once.
      def stop(timeout)
        @messages << :stop
        Threads.start("pipeline-deadline") { give_up(timeout) unless @thread.join(timeout) } if timeout && running?
      end

      def can_wait? = started? && !inside? && !Threads.in_trap?

      def join
        raise Error, "this process has not started the pipeline" unless started?
        raise Error, "a step cannot wait for its own pipeline" if inside?

        begin
          @thread.join
        ensure
          wind_down
        end
        @reported = true
        Lifecycle.remove_consumer(self)
        raise @failure if @failure
      end

      def ask_to_stop = stop(SECONDS_TO_EXIT)

      # For the exit of the process.
      def stop_and_wait
        return unless started?

        wind_down
        Lifecycle.remove_consumer(self)
        # In a hook of its own, which leaves the producers to be flushed first.
        at_exit { raise @failure } if @failure && !@reported
      end

      private

      def started? = @forks == Native.forks
      def running? = started? && @thread.alive?
      def inside? = Thread.current.thread_variable_get(:telekinesis_pipeline).equal?(self)

      # A further interrupt other than TERM, such as a second Ctrl-C, gives up on the items.
      def wind_down
        Threads.through_term do
          ask_to_stop
          @thread.join
        end
      ensure
        abandon if running?
      end

      def abandon
        @messages << Error.new("the pipeline was interrupted before it had drained")
        Lifecycle.remove_consumer(self)
      end

      def give_up(seconds)
        late = @threads.select { |_, thread| thread.alive? }.keys
        @messages << Error.new("the pipeline did not drain in #{seconds} s; unfinished steps: #{late.join(", ")}")
      end

      def supervise
        @threads = @runners.to_h { |name, runner| [name, attempt(name, :ended) { runner.run }] }
        running = @threads.size
        until running.zero? || @failure
          case (message = @messages.pop)
          when :ended then running -= 1
          when :stop then stop_sources
          when Exception then halt(message)
          end
        end
        Lifecycle.remove_consumer(self) unless @failure
      end

      def attempt(name, success = nil)
        Threads.start("step-#{name}") do
          Thread.current.thread_variable_set(:telekinesis_pipeline, self)
          outcome = StepError.tag(Error.new("its thread was killed"), name)
          yield
          outcome = success
        rescue Exception => e # rubocop:disable Lint/RescueException -- whatever it is, its items are not done
          raise unless started?

          outcome = StepError.tag(e, name)
        ensure
          @messages << outcome
        end
      end

      def stop_sources
        @runners.each { |name, runner| attempt(name) { runner.stop } if runner.is_a?(SourceRunner) } unless @stopping
        @stopping = true
      end

      def halt(failure)
        @failure = failure
        @runners.each_value(&:halt)
        stop_sources
        Logging.log(:error, "a pipeline failed with #{failure.class}: #{failure.message}")
        deadline = Threads.start("pipeline-halt") { @threads.each_value(&:join) }
        @threads.each_value(&:kill) unless deadline.join(SECONDS_TO_HALT)
      end
    end
  end
end
