# frozen_string_literal: true

module Telekinesis
  module CLI
    # Forks a worker for each slot, passes signals on, and replaces those that die.
    class Supervisor
      # The status of a worker that gave up for a reason that a restart cannot mend (EX_CONFIG).
      GAVE_UP = 78
      # That of a worker whose output nobody reads any more, as a shell reports SIGPIPE.
      UNHEARD = 141
      RESTART_PAUSES = [0.1, 1, 2, 5, 10, 30].freeze
      # A worker that lived this long is not in a crash loop.
      STEADY_SECONDS = 60
      # Every system writes this much to a pipe in one piece.
      LONGEST_COMPLAINT = 511

      # @param events [Thread::Queue] from {Runner.trap_signals}
      # @yieldparam slot [Integer]
      # @yieldreturn [Consumer::Dispatcher] a running worker, in the forked process
      def initialize(count, events, monitor, &start)
        @count = count
        @events = events
        @monitor = monitor
        @start = start
        @pids = {}
        @deaths = Hash.new(0)
        @stopping = false
        @clean = true
        @lifeline, @lifeline_holder = IO.pipe
        @complaints, @complainer = IO.pipe
      end

      # @return [Boolean] whether all stopped cleanly
      # @raise [Error] what made a worker give up
      def run
        @count.times { |slot| fork_worker(slot) }
        handle(*@events.pop) until @stopping && @pids.empty?
        complaint = @complaints.read_nonblock(LONGEST_COMPLAINT + 1, exception: false)
        raise Error, complaint.force_encoding(Encoding::UTF_8).scrub[/[^\0]*/] if complaint.is_a?(String)

        @clean
      end

      private

      def handle(event, *details)
        case event
        when :TERM, :QUIT then stop(event)
        when :TTIN then signal_all(event)
        when :exited then exited(*details)
        when :due then fork_worker(*details) unless @stopping
        end
      end

      def stop(signal)
        @stopping = true
        signal_all(signal)
      end

      def signal_all(signal)
        @pids.each_value do |pid|
          Process.kill(signal, pid)
        rescue Errno::ESRCH
          next
        end
      end

      def exited(slot, status, lifetime)
        @pids.delete(slot)
        stop(:TERM) if [GAVE_UP, UNHEARD].include?(status.exitstatus)
        return @clean &&= [0, UNHEARD].include?(status.exitstatus) if @stopping

        @deaths[slot] = lifetime < STEADY_SECONDS ? @deaths[slot] + 1 : 1
        pause = RESTART_PAUSES.fetch(@deaths[slot] - 1, RESTART_PAUSES.last)
        Logging.log(:error, "worker process #{slot} ended (#{status}); another starts in #{pause} s")
        Threads.start("restart") do
          sleep pause
          @events << [:due, slot]
        end
      end

      def fork_worker(slot)
        link = @monitor&.link(slot)
        born = now
        pid = @pids[slot] = fork { exit(be_worker(slot, link)) }
        Logging.log(:info, "worker process #{slot} has pid #{pid}")
        Threads.start("supervisor") { @events << [:exited, slot, Process.wait2(pid).last, now - born] }
      ensure
        link&.close
      end

      def be_worker(slot, link)
        leave_supervisor
        Runner.new(@events, link).run(@start.call(slot))
      rescue Error => e
        @complainer.write("#{e.message.byteslice(0, LONGEST_COMPLAINT)}\0")
        GAVE_UP
      rescue Errno::EPIPE
        UNHEARD
      end

      def leave_supervisor
        # The terminal sends Ctrl-C to every process, and the supervisor passes it on. "IGNORE" would outlast exec.
        Signal.trap(:INT) { nil }
        IO.for_fd(@monitor.descriptor).close if @monitor
        @lifeline_holder.close
        Threads.start("lifeline") do
          @lifeline.read
          @events << :TERM
        end
      end

      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
end
