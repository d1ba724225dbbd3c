# frozen_string_literal: true

# Prints how long AsyncProducer#put holds its caller beside Thread::Queue#push, and the objects that it allocates.

require "telekinesis"
require_relative "workload"

CALLS = 20_000
ROUNDS = 101

def nanoseconds_each
  started = Workload.now
  yield
  (Workload.now - started) * 1e9 / CALLS
end

def put(producer, pairs) = pairs.each { |key, value| producer.put(key, value) }

producer = Telekinesis::Producer::AsyncProducer.create(Workload.connection)
pairs = Workload.pairs(CALLS)
rounds = Array.new(ROUNDS) do
  producer.flush
  queue = Thread::Queue.new
  loop_ns = nanoseconds_each { pairs.each { |_, value| value } } # rubocop:disable Lint/Void
  push_ns = nanoseconds_each { pairs.each { |_, value| queue.push(value) } } - loop_ns
  before = GC.stat(:total_allocated_objects)
  put_ns = nanoseconds_each { put(producer, pairs) } - loop_ns
  { push_ns:, put_ns:, objects: GC.stat(:total_allocated_objects) - before }
end
puts JSON.generate(rounds.first.keys.to_h { |name| [name, rounds.map { _1[name] }.sort[ROUNDS / 2]] })
