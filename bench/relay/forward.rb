# frozen_string_literal: true

# `rake bench:forward`: the forwarder and wrk post to one nginx, in turns. docs/forward.md has the method.

require_relative "../rig"
require_relative "../../test/support/nginx"

SECONDS = 4
ROUNDS = 3
# The record's size, and the connections.
CASES = [[100, 16], [1000, 16], [1000, 64]].freeze

def requests(nginx) = Net::HTTP.get(URI("#{nginx.endpoint}/status"))[/^ \d+ \d+ (\d+)/, 1].to_i

def wrk(nginx, directory, bytes, connections)
  File.write(script = File.join(directory, "post.lua"), %(wrk.method = "POST"\nwrk.body = string.rep("x", #{bytes})\n))
  process = Subprocess.new("wrk", "--threads", 1, "--connections", connections, "--duration", "10m",
                           "--script", script, nginx.endpoint)
  Rig.measure(process, warm: 1, seconds: SECONDS) { requests(nginx) }
end

def forward(nginx, kinesis, connections)
  process = Subprocess.new(*Rig::TELEKINESIS, "forward", "--stream", "bench", "--app", "bench-#{SecureRandom.hex(4)}",
                           "--from", "oldest", "-u", nginx.endpoint, "-n", connections,
                           "--kinesis-endpoint", kinesis, "--dynamodb-endpoint", Emulator.dynalite.endpoint)
  Rig.measure(process, warm: 1, seconds: SECONDS) { requests(nginx) }
end

Dir.mktmpdir do |directory|
  nginx = Nginx.new(directory, server: "location / { return 200; } location = /status { stub_status; }").start
  Rig.heading("Record", "Connections", "wrk, requests/s", "`forward`, requests/s", "Ratio", "wrk, µs", "`forward`, µs")
  CASES.each do |bytes, connections|
    CannedKinesis.serve(shards: 1, bytes:) do |served|
      kinesis = served[:endpoint]
      rounds = Array.new(ROUNDS) { [wrk(nginx, directory, bytes, connections), forward(nginx, kinesis, connections)] }
      peer, ours = rounds.sort_by { |one, other| other.rate / one.rate }[ROUNDS / 2]
      Rig.row("#{bytes} B", connections, Rig.thousands(peer.rate), Rig.thousands(ours.rate),
              (ours.rate / peer.rate).round(2), peer.cpu.round(1), ours.cpu.round(1))
    end
  end
  puts "", Rig.load_average
ensure
  nginx&.stop
end
