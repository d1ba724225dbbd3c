# frozen_string_literal: true

# Usage: ruby java_processor.rb LOG NAME
#
# The MultiLangDaemon's child. It appends a line to LOG for each record, and checkpoints each batch.

require "json"

log_path, name = ARGV
$stdout.sync = true

def checkpoint
  puts JSON.generate(action: "checkpoint", sequenceNumber: nil, subSequenceNumber: nil)
  $stdin.gets
end

shard_id = nil
while (line = $stdin.gets)
  message = JSON.parse(line)
  case message["action"]
  when "initialize"
    shard_id = message["shardId"]
  when "processRecords"
    lines = message["records"].map { "#{name} #{shard_id} #{_1["partitionKey"]} #{_1["data"].unpack1("m")}\n" }
    File.write(log_path, lines.join, mode: "a")
    checkpoint
  when "shardEnded"
    checkpoint
  end
  puts JSON.generate(action: "status", responseFor: message["action"])
end
