# frozen_string_literal: true

require_relative "../../test/support/emulator"

module FleetBench
  # A stream on kinesalite. It is written in rounds: one record to each shard, whose data is the round's number.
  class Stream
    BETWEEN_ROUNDS = 0.2

    attr_reader :name, :shards

    def initialize(shards)
      @shards = shards
      @name = Emulator.kinesalite.create_stream(shards:)
      @hash_keys = Emulator.kinesalite.shards(name).map { _1.dig("HashKeyRange", "StartingHashKey") }
      @rounds = 0
      @lock = Mutex.new
    end

    # Returns its number.
    def write_round
      @lock.synchronize do
        Emulator.kinesalite.put_records(name, @hash_keys.map { ["key", (@rounds + 1).to_s, _1] })
        @rounds += 1
      end
    end

    def under_load
      writing = true
      writer = Thread.new { write_round && sleep(BETWEEN_ROUNDS) while writing }
      yield
    ensure
      writing = false
      writer.join
    end
  end
end
