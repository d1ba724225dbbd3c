# frozen_string_literal: true

module Telekinesis
  module Consumer
    # A record read from a shard. It never changes, and stays valid after the call that delivered it.
    # Each reader makes a new object.
    #
    # @!attribute [r] data
    #   @return [String] binary
    # @!attribute [r] text
    #   @return [String] the same bytes, as UTF-8
    # @!attribute [r] partition_key
    #   @return [String, nil] nil if the stream does not use keys
    # @!attribute [r] sequence_number
    #   @return [String] which the members of an aggregate share
    # @!attribute [r] sub_sequence_number
    #   @return [Integer] its place in its aggregate, or 0
    # @!attribute [r] approximate_arrival_timestamp
    #   @return [Time]
    # @!attribute [r] explicit_hash_key
    #   @return [String, nil] which only the members of an aggregate keep
    # @!attribute [r] shard_id
    #   @return [String]
    class Record
      FIELDS = %i[
        data partition_key sequence_number sub_sequence_number approximate_arrival_timestamp explicit_hash_key shard_id
      ].freeze
      private_constant :FIELDS

      def to_h = FIELDS.to_h { |field| [field, public_send(field)] }.merge(aggregated: aggregated?)

      def ==(other) = other.is_a?(Record) && to_h == other.to_h
      alias eql? ==

      def hash = [shard_id, sequence_number, sub_sequence_number].hash

      def dup = self
      def clone(**) = self

      # Leaves the data out, since errors and logs quote it.
      def inspect
        "#<#{self.class} #{shard_id} #{sequence_number}/#{sub_sequence_number} " \
          "partition_key=#{partition_key.inspect} #{data.bytesize} bytes>"
      end
    end
  end
end
