# frozen_string_literal: true

# Usage: ruby ruby_worker.rb LOG OPTIONS_AS_JSON
#
# One of our workers, which does what java_processor.rb does.

require "json"
require "telekinesis"

log_path, options = ARGV
Telekinesis::Consumer::KCL.new(JSON.parse(options)) do
  Telekinesis::Consumer::Block.new do |records|
    File.write(log_path, records.map { "ruby #{_1.shard_id} #{_1.partition_key} #{_1.text}\n" }.join, mode: "a")
  end
end.run
