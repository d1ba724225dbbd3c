# frozen_string_literal: true

# Usage: ruby worker.rb STREAM APP WORKER_ID
#
# A worker with default settings, whose processor checkpoints only in `shutdown`. For each batch it prints the time on
# the monotonic clock, the shard, and the data of each record.

require "telekinesis"

# Prints what it is given.
class Processor
  def process_records(input)
    now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    $stdout.write("#{now} #{input.shard_id} #{input.records.map(&:data).join(" ")}\n")
  end

  def shutdown(input)
    input.checkpointer.checkpoint unless input.shutdown_reason == :ZOMBIE
  end
end

stream, app, worker_id = ARGV
Telekinesis::Consumer::KCL.new(stream:, app:, worker_id:) { Processor.new }.run
