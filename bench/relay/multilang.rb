# frozen_string_literal: true

# `rake bench:multilang`: our host and the Java daemon run the same child. docs/multilang.md has the method.

require_relative "../rig"
require_relative "../../test/support/java_kcl"

CHILD = "node #{File.join(__dir__, "counter.js")}".freeze
SHARDS = 2
# Without this the daemon sleeps between reads, and its idling would count against it.
PROPERTIES = { idleTimeBetweenReadsInMillis: 1 }.freeze

def java(kinesis, env)
  JavaKcl::V3.start(executable: CHILD, stream: "bench", app: "java-#{SecureRandom.hex(4)}", kinesis:, env:,
                    dynamodb: Emulator.moto.endpoint, **JavaKcl::QUICK, **PROPERTIES)
end

def ours(kinesis, env)
  keys = { executableName: CHILD, streamName: "bench", applicationName: "ours-#{SecureRandom.hex(4)}", **PROPERTIES,
           initialPositionInStream: "TRIM_HORIZON", kinesisEndpoint: kinesis, dynamoDBEndpoint: Emulator.moto.endpoint }
  File.write(file = "#{env.fetch("TALLY")}.properties", keys.map { |key, value| "#{key} = #{value}\n" }.join)
  Subprocess.new(*Rig::TELEKINESIS, "multilang", file, env:)
end

def measure(host, warm:, **workload)
  CannedKinesis.serve(shards: SHARDS, **workload) do |served|
    File.write(tally = File.join(served[:scratch], "tally"), "")
    process = send(host, served[:endpoint], { "TALLY" => tally })
    Rig.measure(process, warm:, seconds: 10) { File.foreach(tally).sum(&:to_i) }
  end
end

Rig.heading("Record", "Host", "Records/s", "Host CPU, µs a record", "Host memory, MiB")
[100, 1000].each do |bytes|
  results = { "Java daemon #{JavaKcl::V3.version}" => measure(:java, warm: 30, bytes:, http2: true),
              "`multilang`" => measure(:ours, warm: 3, bytes:) }
  results.each { |name, it| Rig.row("#{bytes} B", name, Rig.thousands(it.rate), it.cpu.round(2), it.memory.round) }
  Rig.row("", "Ratio", "", *%i[cpu memory].map { "#{results.values.map(&_1).reduce(:/).round(1)}× less" })
end
puts "", Rig.load_average
