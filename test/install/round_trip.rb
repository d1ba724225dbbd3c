# frozen_string_literal: true

# A user's program: writes its arguments to a stream, reads them back, and prints what it read and what it loaded.
require "json"
require "telekinesis"

stream, *values = ARGV

producer = Telekinesis::Producer::AsyncProducer.create(stream:)
values.each { producer.put("key", _1) }
producer.close

read = []
worker = Telekinesis::Consumer::KCL.new(stream:, app: stream, initial_position_in_stream: "TRIM_HORIZON") do
  Telekinesis::Consumer::Block.new do |records|
    read.concat(records.map(&:text))
    worker.shutdown if read.size >= values.size
  end
end
worker.run

puts JSON.generate(read:, loaded: $LOADED_FEATURES.grep(%r{/telekinesis\.(rb|so|bundle)\z}))
