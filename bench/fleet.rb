# frozen_string_literal: true

require_relative "fleet/fleet"
require_relative "fleet/stream"

# How a fleet of workers behaves, with default settings, in separate processes, on kinesalite and dynalite.
# Times include the start of Ruby. It reads /proc, and so needs Linux.
module FleetBench
  SHARDS = 32
  WORKERS = 4
  TRIALS = 3
  STILL_SECONDS = 10
  MANY_SHARDS = 500
  IDLE_SECONDS = 20

  class << self
    def run
      report "Cores, and load average beforehand", "#{Etc.nprocessors}, #{File.read("/proc/loadavg").to_f}"
      stream = Stream.new(SHARDS)
      stream.under_load do
        report "Start to first record, new table", spread(Array.new(TRIALS) { Fleet.open(stream, &:start_first) })
        Fleet.open(stream) { |fleet| deploy(fleet) }
      end
      Fleet.open(Stream.new(MANY_SHARDS)) { |fleet| hold_many(fleet) }
    end

    private

    def deploy(fleet)
      fleet.grow(1)
      fleet.deliver_round
      report "Growing from 1 to #{WORKERS} workers on #{SHARDS} shards", "even in #{seconds(fleet.grow(WORKERS - 1))}"
      report "Leases moved in the next #{STILL_SECONDS} s", fleet.moves_within(STILL_SECONDS)
      report "Shards resume after a clean stop", spread(replace(fleet, WORKERS, "TERM"))
      report "Records in the scale-out and rolling restart", audit(fleet)
      report "Shards resume after SIGKILL", spread(replace(fleet, TRIALS, "KILL"))
      report "Records in all, after the kills", audit(fleet)
    end

    def replace(fleet, count, signal) = Array.new(count) { fleet.remove_oldest(signal).tap { fleet.grow(1) } }

    # Each shard is polled once a second only if kinesalite keeps up. If a round takes much longer than that to
    # arrive, it did not, and the idle CPU is understated.
    def hold_many(fleet)
      report "One process takes #{MANY_SHARDS} shards in", seconds(fleet.grow(1))
      worker = fleet.members.first
      fleet.deliver_round
      report "  CPU while idle", "#{idle_cpu_percent(worker).round(1)}% of a core"
      report "  Threads and memory while idle", footprint(worker)
      report "  A record to each shard arrives within", spread(Array.new(TRIALS) { fleet.deliver_round })
      report "  Threads and memory after that", "#{footprint(worker)} (peak #{worker.peak_resident_mib.round} MiB)"
      report "  Leases lost", worker.process.stderr.scan(/\blost shardId/).size
    end

    def idle_cpu_percent(worker)
      before = worker.cpu_seconds
      sleep IDLE_SECONDS
      100 * (worker.cpu_seconds - before) / IDLE_SECONDS
    end

    def audit(fleet)
      fleet.deliver_round
      %w[delivered repeated missed].zip(fleet.audit).map { |what, count| "#{count} #{what}" }.join(", ")
    end

    def footprint(worker) = "#{worker.threads} threads, #{worker.resident_mib.round} MiB"
    def seconds(time) = format("%.2f s", time)
    def spread(times) = "#{seconds(times.min)} to #{seconds(times.max)} (#{times.size} trials)"
    def report(name, figure) = puts("#{name.ljust(48)}#{figure}")
  end
end

$stdout.sync = true
FleetBench.run
