# frozen_string_literal: true

module CostBench
  # Reads, from outside, what a client and all of its child processes spend. It needs Linux.
  class Meter
    START_UP = 150
    # A paced client works in bursts a second apart.
    PACED_WINDOW = 5
    Sample = Struct.new(:records, :cpu, :time)

    def initialize(process, workload)
      @process = process
      @workload = workload
      @progress = File.open(workload[:progress])
      @records = 0
    end

    # Returns µs of CPU a record, records a second, the share of a core and the peak MB.
    def read(warm_up:, window:)
      sample
      sleep @workload[:rate] ? PACED_WINDOW - 2 : warm_up
      @pids = group
      first = sample
      sleep @workload[:rate] ? PACED_WINDOW : window
      records, cpu, time = sample.to_a.zip(first.to_a).map { |after, before| after - before }
      { micros: (cpu * 1e6 / records unless idle?), rate: records / time, core: cpu / time, megabytes: }
    ensure
      @progress.close
    end

    private

    def idle? = @workload[:rate]&.zero?

    # Taken just as a batch is reported, so that a window holds whole batches.
    def sample
      deadline = now + START_UP
      seen = records
      until idle? || records > seen
        raise "no records came:\n#{@process.output}" if !@process.running? || now > deadline

        sleep 0.002
      end
      Sample.new(@records, @pids&.sum { cpu_seconds(_1) }, now)
    end

    def records = @records += @progress.each_line.sum(&:to_i)
    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

    # The id that clock_getcpuclockid(3) gives. It counts every thread, in user and kernel mode, in nanoseconds.
    def cpu_seconds(pid) = Process.clock_gettime((~pid << 3) | 2)
    def megabytes = @pids.sum { File.read("/proc/#{_1}/status")[/^VmHWM:\s*(\d+)/, 1].to_i } / 1024.0

    def group(pid = @process.pid)
      children = Dir["/proc/#{pid}/task/*/children"].flat_map do |list|
        File.read(list).split
      rescue Errno::ENOENT, Errno::ESRCH
        [] # The thread has ended.
      end
      [pid, *children.flat_map { group(_1.to_i) }]
    end
  end
end
