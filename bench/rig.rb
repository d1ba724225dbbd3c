# frozen_string_literal: true

require "etc"
require "securerandom"
require_relative "../test/support/emulator"
require_relative "canned_kinesis"

# What the benchmarks of the commands share. It reads Linux's /proc.
module Rig
  TELEKINESIS = [RbConfig.ruby, "-I", Subprocess::LIB, File.expand_path("../exe/telekinesis", __dir__)].freeze

  # +cpu+ is in microseconds a record, and +memory+ is the peak resident size in MiB.
  Result = Struct.new(:rate, :cpu, :memory)

  class << self
    # Measures a process once it is warm, and stops it. The block returns how many records have arrived.
    def measure(process, warm:, seconds:, &count)
      start = count.call
      Wait.wait_until("the first records", timeout: 120) do
        process.running? ? count.call > start + 1000 : abort(process.output)
      end
      sleep warm
      before = sample(process, &count)
      sleep seconds
      time, cpu, records = sample(process, &count).zip(before).map { |after, earlier| after - earlier }
      Result.new(records / time, cpu * 1e6 / records, memory(process.pid))
    ensure
      process.stop
    end

    def row(*cells) = puts("| #{cells.join(" | ")} |")
    def heading(*cells) = [cells, ["---"] * cells.size].each { row(*_1) }
    def thousands(number) = number.round(-2).to_s.gsub(/\d(?=(\d{3})+\z)/, '\0,')
    def load_average = "Load average at the end: #{File.read("/proc/loadavg").split.first}"

    private

    def sample(process)
      ticks = File.read("/proc/#{process.pid}/stat").split(") ").last.split[11, 2].sum(&:to_i)
      [Wait.monotonic_now, ticks.fdiv(Etc.sysconf(Etc::SC_CLK_TCK)), yield]
    end

    # The host's watchdogs count; the processors do not.
    def memory(pid)
      children = IO.popen(["pgrep", "-P", pid.to_s, "-f", "telekinesis-watchdog"], &:read).split
      [pid, *children].sum { File.read("/proc/#{_1}/status")[/^VmHWM:\s*(\d+)/, 1].to_i } / 1024.0
    end
  end
end
