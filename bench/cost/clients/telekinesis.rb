# frozen_string_literal: true

require "telekinesis"
require_relative "workload"

options = Workload.connection.merge(Workload[:options])
sending = options.merge(aggregate: Workload[:aggregate])

case Workload[:path]
when "async"
  producer = Telekinesis::Producer::AsyncProducer.create(sending)
  producer.put("key", "value") # So that an idle producer has started.
  slice = Workload[:rate] ? 400 : [500, Workload.pairs.size].min
  Array.new(Workload[:threads]) do
    Thread.new { Workload.each_slice(slice) { |pairs| pairs.each { |key, value| producer.put(key, value) } } }
  end.each(&:join)
when "put"
  producer = Telekinesis::Producer::SyncProducer.create(sending)
  Workload.each_slice(10) { |pairs| pairs.each { |key, value| producer.put(key, value) } }
when "put_all"
  producer = Telekinesis::Producer::SyncProducer.create(sending)
  Workload.each_slice(Workload[:batch]) { |pairs| producer.put_all(pairs).empty? or abort "records failed" }
when "consume"
  Telekinesis::Consumer::KCL.new(app: Workload[:app], initial_position_in_stream: "TRIM_HORIZON", **options) do
    Telekinesis::Consumer::Block.new do |records, checkpointer|
      records.each do |record|
        record.partition_key
        record.data
      end
      checkpointer.checkpoint if Workload[:checkpoint]
      Workload.done(records.size)
    end
  end.run
end
