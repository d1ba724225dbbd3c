# frozen_string_literal: true

# `rake bench:cli`: `put` and `tail` on a million lines, in turns with the library. docs/cli.md has the method.

require "json"
require "open3"
require_relative "rig"

LINES = Integer(ENV.fetch("ITEMS", 1_000_000))
ROUNDS = Integer(ENV.fetch("ROUNDS", 3))
BYTES = 100
LIBRARY = [RbConfig.ruby, "-I", Subprocess::LIB, "-rtelekinesis", "-e"].freeze

# It reads no file and makes no string.
PRODUCE = <<~RUBY.freeze
  producer = Telekinesis::Producer::AsyncProducer.create(stream: "bench", endpoint: ARGV[0])
  keys = Array.new(10_000) { "user-\#{_1}" }
  value = "x" * #{BYTES}
  (#{LINES} / keys.size).times { keys.each { |key| producer.put(key, value) } }
  producer.close
RUBY

# It writes nothing, and keeps its leases in a table that each round makes anew.
CONSUME = <<~RUBY.freeze
  count = 0
  options = { stream: "bench", app: "bench-\#{Process.pid}", initial_position_in_stream: "TRIM_HORIZON" }
  Telekinesis::Consumer::KCL.new(**options, kinesis_endpoint: ARGV[0], dynamodb_endpoint: ARGV[1]) do
    Telekinesis::Consumer::Block.new do |records, _checkpointer|
      records.each(&:data)
      exit!(true) if (count += records.size) >= #{LINES}
    end
  end.run
RUBY

# Seconds of the clock, and of the CPU, from the start of a shell pipeline to its end.
def measure(*commands)
  clocks = -> { [Wait.monotonic_now, Process.times.then { _1.cutime + _1.cstime }] }
  before = clocks.call
  abort "#{commands} failed" unless Open3.pipeline(*commands, out: File::NULL).all?(&:success?)
  clocks.call.zip(before).map { |after, earlier| after - earlier }
end

def compare(library, commands)
  rounds = Array.new(ROUNDS) { [measure(library), *commands.values.map { measure(*_1) }] }
  theirs, *ours = rounds.transpose.map { |runs| runs.transpose.map { _1.sort[ROUNDS / 2] } }
  commands.keys.zip(ours) do |name, own|
    Rig.row("`#{name}`", *[own, theirs].map { Rig.thousands(LINES / _1.first) }, (theirs.first / own.first).round(2),
            [own, theirs].map { (_1.last * 1e6 / LINES).round(2) }.join(" against "))
  end
end

def write_lines(path)
  File.open(path, "w") do |file|
    LINES.times { file.puts(%({"user":"user-#{_1 % 10_000}","text":").ljust(BYTES - 2, "x") << '"}') }
  end
end

puts "#{LINES} lines, median of #{ROUNDS} alternating rounds, Ruby #{RUBY_VERSION}, #{Etc.nprocessors} cores", ""
Rig.heading("Command", "Lines/s", "Library, records/s", "Ratio", "CPU µs a line")

CannedKinesis.serve(shards: 1) do |served|
  endpoint = served[:endpoint]
  write_lines(path = File.join(served[:scratch], "lines.jsonl"))
  put = [*Rig::TELEKINESIS, "put", "bench", path, "--endpoint", endpoint]
  compare([*LIBRARY, PRODUCE, endpoint], "put" => [put], "put --key-field" => [[*put, "--key-field", "user"]])
end

CannedKinesis.serve(shards: 4, bytes: BYTES) do |served|
  endpoint = served[:endpoint]
  tail = [*Rig::TELEKINESIS, "tail", "bench", "--from", "oldest", "--endpoint", endpoint]
  # Random data has newlines of its own, so it is counted in bytes.
  compare([*LIBRARY, CONSUME, endpoint, Emulator.dynalite.endpoint],
          "tail" => [tail, ["head", "-c", (LINES * (BYTES + 1)).to_s]],
          "tail --json" => [[*tail, "--json"], ["head", "-n", LINES.to_s]])
end
puts "", Rig.load_average
