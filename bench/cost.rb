# frozen_string_literal: true

# Usage: script/loopback-only ruby bench/cost.rb
#
# Measures this gem and its peers into tmp/bench/results.json. ONLY (a pattern for "table: case") and CLIENTS (such as
# "telekinesis,sdk") choose a part, which is only printed.

require "etc"
require_relative "cost/cases"
require_relative "cost/rig"

# The CPU, memory and latency that a Kinesis client takes from its application.
module CostBench
  ONLY = Regexp.new(ENV.fetch("ONLY", ""))
  CLIENTS = ENV.key?("CLIENTS") ? ENV.fetch("CLIENTS").split(",").map(&:to_sym) : Client::ALL.keys
  LOADS = 9
  # The main figures are medians of alternating rounds, for the clients that warm up quickly.
  ROUNDS = 5
  REPEATED_TABLES = %i[produce consume].freeze
  REPEATED_CLIENTS = %i[telekinesis sdk].freeze

  class << self
    def run(rig)
      load_before = load_average
      rows = CASES.select { ONLY.match?("#{_1.table}: #{_1.name}") }.map { row(rig, _1) }
      put = show("put", rig.put_latency) if ONLY.match?("put latency")
      return if ENV.key?("ONLY") || ENV.key?("CLIENTS")

      requires = show("require", { telekinesis: require_ms("telekinesis"), sdk: require_ms(Peers.sdk_gem&.name) })
      results = { rows:, put:, requires:, machine: machine.merge(load_before:) }
      File.write(File.join(HOME, "results.json"), JSON.pretty_generate(results))
    end

    private

    def row(rig, kase)
      clients = [:telekinesis, *kase.peers] & CLIENTS
      turns = clients + ((clients & REPEATED_CLIENTS) * (REPEATED_TABLES.include?(kase.table) ? ROUNDS - 1 : 0))
      runs = turns.map { |id| [id, rig.measure(Client::ALL.fetch(id), kase.workload)] }.group_by(&:first)
      figures = runs.to_h { |id, own| [id, show("#{kase.table}: #{kase.name} (#{id})", median(own.map(&:last)))] }
      { table: kase.table, name: kase.name, figures: }
    end

    # With the highest peak of memory in any of them.
    def median(runs)
      runs = runs.compact.sort_by { _1[:micros] || 0 }
      runs[runs.size / 2]&.merge(megabytes: runs.map { _1[:megabytes] }.max)
    end

    def show(label, figures)
      puts "#{label.ljust(64)} #{figures&.compact&.map { |name, value| "#{name} #{value.round(3)}" }&.join("  ")}"
      figures
    end

    def require_ms(library)
      return unless library

      timed = "now = -> { Process.clock_gettime(Process::CLOCK_MONOTONIC, :float_millisecond) }
               started = now.call; require #{library.inspect}; print now.call - started"
      Array.new(LOADS) { Float(Subprocess.ruby(timed).tap(&:wait).stdout) }.sort[LOADS / 2]
    end

    def load_average = File.read("/proc/loadavg").to_f

    def machine
      { processor: File.read("/proc/cpuinfo")[/^model name\s*: (.*)/, 1], cores: Etc.nprocessors, ruby: RUBY_VERSION,
        java: `java --version 2>&1 || true`[/\A\w+ (\d+)/, 1], sdk: Peers.sdk_gem&.then { "#{_1.name} #{_1.version}" } }
    end
  end
end

abort "The peers run only under script/loopback-only: use `rake bench`" if Socket.ip_address_list.any? do |address|
  !address.ipv4_loopback? && !address.ipv6_loopback?
end
$stdout.sync = true
FileUtils.mkdir_p(CostBench::HOME)
CostBench.run(CostBench::Rig.new)
