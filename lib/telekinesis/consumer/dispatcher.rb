# frozen_string_literal: true

module Telekinesis
  module Consumer
    # One run of a worker: the engine, and the thread that passes its calls on to processors.
    # No user's code runs on that thread and no user holds it, so no interrupt can lose a call.
    #
    # @api private
    class Dispatcher
      # @return [Native::Worker]
      attr_reader :worker

      # @param factory [Proc, Native::Processors] makes the processors, which in the second case are Rust
      # @param drain [Boolean] whether to stop at the newest record, or at the first error
      def initialize(configuration, factory, drain: false)
        @configuration = configuration
        @factory = factory
        @drain = drain
        @hosts = {}
        @batch_errors = {}
        @pool = CallPool.new
        @forks = Native.forks
        @fatal = nil
        start
      end

      def inherited? = @forks != Native.forks

      # Returns at once.
      def stop(timeout = nil) = @worker.stop(timeout)

      # Whether waiting for the end here would be waiting for oneself.
      def inside? = @pool.inside?

      # Waits for the end, and returns whether every lease was let go in time.
      def wait
        @thread.join
        Reporter.flush
        @worker.stopped_in_time?
      end

      # Waits for the end, and raises what made the worker give up. An interrupt stops it cleanly first.
      def join
        wait
        raise @fatal if @fatal

        @worker.raise_failure
      ensure
        stop_and_wait
      end

      # Keeps a deadline that is set already. In a forked child it does nothing.
      def ask_to_stop = @worker.stopping? || stop

      # An interrupt other than TERM, such as a second Ctrl-C, gives up on the batches under way.
      def stop_and_wait
        Threads.through_term do
          ask_to_stop
          @thread.join unless inherited?
        end
      ensure
        stop(0)
      end

      def stats = JSON.parse(@worker.stats, symbolize_names: true)

      private

      def start
        settings = JSON.generate(@configuration.settings.merge(drain: @drain))
        native = @factory if @factory.is_a?(Native::Processors)
        # A worker with no thread to serve it would hold its leases for ever.
        Thread.handle_interrupt(Object => :never) do
          @worker = Native::Worker.start(@configuration.connection.open, @configuration.table_name, settings, native)
          Lifecycle.add_consumer(self)
          @thread = Threads.start("consumer") { dispatch_all }
        end
      end

      def dispatch_all
        while (call = @worker.next_call)
          dispatch(*call)
        end
      ensure
        stop(0)
        @pool.close
        @hosts.clear
        Lifecycle.remove_consumer(self)
      end

      def dispatch(reply, shard_id, name, arguments)
        case name
        when :forget then @hosts.delete(shard_id)
        when :dead_letter then post(reply, shard_id, name) { dead_letter(shard_id, *arguments) }
        else
          @hosts[shard_id] = ProcessorHost.new(shard_id.freeze, @factory) if name == :init
          host = @hosts.fetch(shard_id)
          post(reply, shard_id, name) { host.public_send(name, *arguments) }
        end
      end

      def dead_letter(shard_id, batch)
        record = batch.records.first
        @configuration.dead_letter.call(record, @batch_errors.delete(shard_id))
      end

      def post(reply, shard_id, name, &call)
        @pool.post(reply) do
          RailsApp.wrap { call.call }
          nil
        rescue Exception => e # rubocop:disable Lint/RescueException -- whatever it is, its records are not done
          raise if inherited?

          crashed(shard_id, name, e)
        ensure
          crashed(shard_id, name, ThreadError.new(CallPool::KILLED)) if killed?
        end
      end

      # At exit Ruby kills the threads of a worker that has given up on them.
      def killed? = Thread.current.status == "aborting" && !@worker.stopping?

      def crashed(shard_id, name, error)
        failure = Logging.printable("#{name} raised #{error.class}: #{Logging.printable(error.message.to_s)}")
        @batch_errors[shard_id] = error if name == :process_records && @configuration.dead_letter
        if ends_the_program?(error) || (@drain && (name != :process_records || !@configuration.dead_letter))
          @fatal ||= error
          stop
        else
          Logging.log(:error, "#{shard_id} of stream #{@configuration.stream} goes back to its last " \
                              "checkpoint, since #{failure}", backtrace: user_frames(error))
        end
        failure
      end

      # Standard output stays closed, so no retry could pass.
      def ends_the_program?(error)
        error.is_a?(SystemExit) || (error.is_a?(Errno::EPIPE) && error.message.end_with?("<STDOUT>"))
      end

      def user_frames(error)
        error.backtrace&.reject { |frame| frame.start_with?(File.dirname(__dir__)) }&.first(20)
      end
    end
  end
end
