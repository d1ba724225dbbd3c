# frozen_string_literal: true

# Moves items through source -> transform -> count, as a pipeline and as plain threads joined by SizedQueues of 100.
# Only the pipeline checkpoints. The stream is in memory, so that the network hides neither's cost.

require "etc"
require "telekinesis/pipeline"
require "telekinesis/testing"

ITEMS = Integer(ENV.fetch("ITEMS", 1_000_000))
ROUNDS = Integer(ENV.fetch("ROUNDS", 5))
Pipeline = Telekinesis::Pipeline

# Both sides run these same two methods.
module Work
  def self.pass(item) = item
  def self.parse(record) = JSON.parse(record.text)
end

# Yields Integers.
class Numbers < Pipeline::Source
  def each(&) = ITEMS.times(&)
end

# Does no work.
class Pass < Pipeline::Destination
  def write(item) = push(Work.pass(item))
end

# Does a typical step's work.
class Parse < Pipeline::Destination
  def write(record) = push(Work.parse(record))
end

# Says when the last item has come.
class Count < Pipeline::Destination
  def initialize(done:)
    super()
    @done = done
    @count = 0
  end

  def write(_item) = ((@count += 1) == ITEMS) && (@done << true)
  def flush; end
end

def consumer_options
  { stream: "items", app: "bench-#{rand(2**64)}", endpoint: KINESIS, initial_position_in_stream: "TRIM_HORIZON" }
end

def with_pipeline(from_stream, transform)
  done = Queue.new
  source = { class: Numbers }
  source = { class: Pipeline::KinesisSource, params: { **consumer_options, checkpoint_every: 0.1 } } if from_stream
  pipeline = Pipeline.new(source: { **source, next: "transform" }, transform: { class: transform, next: "count" },
                          count: { class: Count, params: { done: } }).start
  done.pop
  pipeline.stop
end

def with_threads(from_stream, transform)
  first, second = Array.new(2) { SizedQueue.new(100) }
  if from_stream
    processor = Telekinesis::Consumer::Block.new { |records, _| records.each { |record| first << record } }
    worker = Telekinesis::Consumer::KCL.new(consumer_options) { processor }.tap { _1.run(true) }
  else
    Thread.new { ITEMS.times { |number| first << number } }
  end
  Thread.new { ITEMS.times { second << Work.parse(first.pop) } } if transform == Parse
  Thread.new { ITEMS.times { second << Work.pass(first.pop) } } if transform == Pass
  Thread.new { ITEMS.times { second.pop } }.join
  worker&.shutdown
end

# Seconds of the clock, and of CPU.
def measure
  GC.start
  clocks = [Process::CLOCK_MONOTONIC, Process::CLOCK_PROCESS_CPUTIME_ID]
  before = clocks.map { Process.clock_gettime(_1) }
  yield
  clocks.zip(before).map { |clock, start| Process.clock_gettime(clock) - start }
end

Telekinesis::Logging.disable
KINESIS = Telekinesis::Testing::Backend.new
KINESIS.create_stream("items", shards: 4)
producer = Telekinesis::Producer::AsyncProducer.create(stream: "items", endpoint: KINESIS)
ITEMS.times { producer.put(_1, JSON.generate(id: _1, kind: "page_view", path: "/products/#{_1 % 977}", ms: 12.5)) }
producer.close

puts "#{ITEMS} items, median of #{ROUNDS} alternating rounds, Ruby #{RUBY_VERSION}, #{Etc.nprocessors} cores", "",
     "| Source | Middle step | Pipeline, items/s | Threads, items/s | Ratio | CPU µs an item |",
     "|---|---|---|---|---|---|"
[[false, Pass], [true, Pass], [true, Parse]].each do |from_stream, transform|
  rounds = Array.new(ROUNDS) do
    measure { with_pipeline(from_stream, transform) } + measure { with_threads(from_stream, transform) }
  end
  ours, our_cpu, theirs, their_cpu = rounds.transpose.map { _1.sort[ROUNDS / 2] }
  cells = [from_stream ? "`KinesisSource`" : "Integers", transform == Parse ? "`JSON.parse`" : "passes on",
           (ITEMS / ours).round(-3), (ITEMS / theirs).round(-3), (theirs / ours).round(1),
           [our_cpu, their_cpu].map { (_1 * 1e6 / ITEMS).round(2) }.join(" against ")]
  puts "| #{cells.join(" | ")} |"
end
