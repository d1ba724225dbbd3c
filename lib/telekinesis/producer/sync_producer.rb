# frozen_string_literal: true

module Telekinesis
  module Producer
    # Writes to a stream and waits for the outcome. Threads, fibers and forked children may share one.
    #
    # @example
    #   producer = Telekinesis::Producer::SyncProducer.create(stream: "events")
    #   producer.put("user-1", "signed up").sequence_number
    #   producer.put_all("user-1" => "paid", "user-2" => "left") # => []
    class SyncProducer
      # Where a record was written.
      PutResult = Struct.new(:shard_id, :sequence_number)

      HASH_KEY = Options.rule("an Integer from 0 to 2**128 - 1, or its decimal String") do |given|
        number = given.is_a?(String) && given.b.match?(/\A(0|[1-9]\d{0,38})\z/) ? given.to_i : given
        number if number.is_a?(Integer) && !number.negative? && number.bit_length <= 128
      end
      private_constant :HASH_KEY

      # Makes no network call and starts no thread.
      #
      # @param options [Hash] `stream:`, the other connection options, and these
      # @option options [Integer] :send_size (500) most records in a request
      # @option options [Integer] :worker_count (8) most requests that one {#put_all} has in flight
      # @option options [Integer, Float] :retries (5) retries of an error that can pass; may be `Float::INFINITY`
      # @option options [Numeric] :retry_interval (1.0) the longest pause before a retry, in seconds
      # @option options [Boolean] :ordered (false) keep each key's order through failures and retries
      # @option options [Boolean] :aggregate (false) have {#put_all} pack records in the KPL format
      # @raise [ArgumentError] for an unknown option or a wrong value
      def self.create(options = {}) = new(options)

      # @see create
      def initialize(options = {})
        options = Options.parse(options, Settings::SYNC)
        @connection = Connection.new(options)
        @settings = Settings.for_sync(options)
        @engine = nil
      end

      # @return [String] the stream's name or ARN
      def stream = @connection.stream

      # Writes one record.
      #
      # @param key [#to_s] the partition key, of 1 to 256 characters
      # @param value [#to_s] sent byte for byte
      # @param explicit_hash_key [Integer, String, nil] chooses the shard in place of the key's hash
      # @return [PutResult]
      # @raise [ArgumentError] for a record that Kinesis can never accept
      # @raise [Aws::KinesisError] if the request fails for good
      def put(key, value, explicit_hash_key: nil)
        hash_key = Options.value(:explicit_hash_key, explicit_hash_key, HASH_KEY)
        outcome = engine.put(key, value, hash_key)
        raise_failure("a record", outcome, [[key, value]]) if outcome.is_a?(Aws::ServiceError)

        PutResult.new(*outcome)
      end

      # Writes the records in overlapping requests, and returns once each is settled.
      #
      # @param pairs [Hash, Enumerable<Array(#to_s, #to_s)>] keys and values
      # @return [Array<Array(Object, Object, String, String)>] `[key, value, error_code, error_message]` for each
      #   record that was refused or ran out of retries
      # @raise [Aws::KinesisError] if a request fails for good. Its `records` are all the pairs not confirmed.
      def put_all(pairs)
        Settings.check_pairs(pairs)
        failures, cause = engine.put_all(pairs.to_a.dup)
        raise_failure("records", cause, failures.map { |failure| failure.first(2) }) if cause

        failures
      end

      def inspect = "#<#{self.class} stream=#{stream.inspect}>"

      private

      # Threads that race here each make one, which does no harm.
      def engine
        @engine&.ours? ? @engine : (@engine = Native::SyncEngine.new(@connection.open, @settings))
      end

      def raise_failure(what, cause, records)
        raise Aws::KinesisError.about("put #{what} to stream #{stream}", cause, records:), cause:
      end
    end
  end
end
