# frozen_string_literal: true

require_relative "producer_case"
require "digest"

# It measures rates on the wall clock, so `rake soak:pacing` runs it and CI does not. CI has the same on paused time.
class PacingSoak < ProducerCase
  SHARDS = 2
  RECORDS_A_SECOND = 1000
  SECONDS = 20

  def test_three_times_the_capacity_on_offer
    producer = async_producer(server = limited_server, retry_interval: 1)
    capacity = SHARDS * RECORDS_A_SECOND
    @began = monotonic_now
    offered = 0
    while (elapsed = monotonic_now - @began) < SECONDS
      producer.put(offered += 1, "x" * 100) while offered < elapsed * 3 * capacity
      sleep 0.005
    end
    written = server.accepted.size
    goodput = written.fdiv(capacity * SECONDS)
    attempts = server.requests.sum { _1.entries.size }.fdiv(written)
    puts "goodput #{(goodput * 100).round}% of capacity, #{attempts.round(2)} attempts a record"

    assert_operator goodput, :>=, 0.9
    assert_operator attempts, :<=, 1.3
  end

  private

  # Each shard takes its limit in each whole second, which the in-memory backend's token bucket does not model.
  def limited_server
    taken = Hash.new(0)
    lock = Mutex.new
    server = fault_server do |request|
      outcomes = lock.synchronize { request.entries.map { place(_1, taken) } }
      request.reply(Records: outcomes)
      server.note_accepted(request.entries.select.with_index { |_, index| outcomes[index].key?(:ShardId) })
    end
  end

  def place(entry, taken)
    shard = (Digest::MD5.hexdigest(entry.key).to_i(16) * SHARDS) >> 128
    return { ErrorCode: THROTTLED } if (taken[[shard, (monotonic_now - @began).floor]] += 1) > RECORDS_A_SECOND

    { ShardId: "shard-#{shard}", SequenceNumber: "1" }
  end
end
