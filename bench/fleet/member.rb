# frozen_string_literal: true

require "etc"
require_relative "../../test/support/emulator"
require_relative "../../test/support/subprocess"

module FleetBench
  # One worker's process, and what it has printed.
  class Member
    Batch = Struct.new(:at, :shard_id, :rounds)

    attr_reader :id, :process, :started_at

    def initialize(stream, app, id)
      @id = id
      env = { "AWS_ENDPOINT_URL_KINESIS" => Emulator.kinesalite.endpoint,
              "AWS_ENDPOINT_URL_DYNAMODB" => Emulator.dynalite.endpoint }
      @batches = []
      @started_at = Wait.monotonic_now
      @process = Subprocess.ruby("load ARGV.shift", File.join(__dir__, "worker.rb"), stream.name, app, id, env:)
    end

    def batches
      @batches.concat(process.stdout.lines.drop(@batches.size).select { _1.end_with?("\n") }.map { parse(_1) })
    end

    def threads = status("Threads")
    def resident_mib = status("VmRSS") / 1024.0
    def peak_resident_mib = status("VmHWM") / 1024.0

    def cpu_seconds
      user, system = File.read("/proc/#{process.pid}/stat").rpartition(")").last.split.values_at(11, 12)
      (Integer(user) + Integer(system)).fdiv(Etc.sysconf(Etc::SC_CLK_TCK))
    end

    private

    def status(field) = Integer(File.read("/proc/#{process.pid}/status")[/^#{field}:\s*(\d+)/, 1])

    def parse(line)
      at, shard_id, *rounds = line.split
      Batch.new(Float(at), shard_id, rounds.map(&:to_i))
    end
  end
end
