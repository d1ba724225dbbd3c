# frozen_string_literal: true

require "securerandom"
require_relative "member"

module FleetBench
  # The workers of one new application. Each method that changes the fleet returns the seconds that it took.
  class Fleet
    include Wait

    BETWEEN_LOOKS = 0.2

    attr_reader :members

    def self.open(stream)
      yield fleet = new(stream)
    ensure
      fleet&.close
    end

    def initialize(stream)
      @stream = stream
      @app = "app-#{SecureRandom.hex(6)}"
      @members = []
      @former = []
    end

    def close = members.each { _1.process.stop }

    # From the start of the process until it has been given a record.
    def start_first
      member = add_member
      await("a first record") { member.batches.first }.at - member.started_at
    end

    # Until the table shows every shard held, and no worker with two more than another.
    def grow(count)
      started_at = Array.new(count) { add_member }.first.started_at
      await_even
      monotonic_now - started_at
    end

    # From the signal until other workers have been given a record of each shard that the oldest one held.
    def remove_oldest(signal)
      await_even
      @former << (member = members.shift)
      shards = owners.select { |_, owner| owner == member.id }.keys
      signalled_at = monotonic_now
      member.process.signal(signal)
      await("the shards to resume") { reached(shards) { _1.at > signalled_at } } - signalled_at
    end

    # From the writing of a round until it has been delivered from every shard.
    def deliver_round
      shards = owners.keys
      began = monotonic_now
      round = @stream.write_round
      await("round #{round}") { reached(shards) { _1.rounds.include?(round) } } - began
    end

    def moves_within(seconds)
      looks = Array.new((seconds / BETWEEN_LOOKS).round) { sleep(BETWEEN_LOOKS) && owners }
      looks.each_cons(2).sum { |before, after| after.count { |shard_id, owner| before[shard_id] != owner } }
    end

    # Counts the records, from the first of each shard to the last, that were delivered, repeated and missed.
    def audit
      shards = (@former + members).flat_map(&:batches).group_by(&:shard_id).values.map { _1.flat_map(&:rounds) }
      shards.map { [_1.size, _1.size - _1.uniq.size, (_1.min.._1.max).size - _1.uniq.size] }.transpose.map(&:sum)
    end

    private

    def add_member = Member.new(@stream, @app, "worker-#{members.size + @former.size}").tap { members << _1 }

    def await(what) = wait_until(what) { sleep(BETWEEN_LOOKS) && yield }

    def await_even
      await("an even fleet") do
        loads = owners.values.tally.then { |counts| members.map { counts.fetch(_1.id, 0) } }
        loads.sum == @stream.shards && loads.max - loads.min <= 1
      end
    end

    # When the last of the shards first had such a batch, or nil if one has had none.
    def reached(shard_ids, &)
      times = members.flat_map(&:batches).select(&).group_by(&:shard_id).values_at(*shard_ids)
      times.map { |batches| batches.map(&:at).min }.max if times.all?
    end

    def owners
      return {} unless Emulator.dynalite.dynamodb("ListTables")["TableNames"].include?(@app)

      Emulator.dynalite.scan(@app).to_h { [_1.dig("leaseKey", "S"), _1.dig("leaseOwner", "S")] }
    end
  end
end
