# frozen_string_literal: true

module Telekinesis
  module Consumer
    # A checkpoint. Before the first, `sequence_number` is "LATEST", "TRIM_HORIZON" or "AT_TIMESTAMP".
    ExtendedSequenceNumber = Struct.new(:sequence_number, :sub_sequence_number) do
      def to_s = sub_sequence_number.zero? ? sequence_number : "#{sequence_number}/#{sub_sequence_number}"
    end

    # What `init` is given. `extended_sequence_number` is the checkpoint that reading resumes after.
    InitializationInput = Struct.new(:shard_id, :extended_sequence_number, keyword_init: true)

    # What `process_records` is given.
    ProcessRecordsInput = Struct.new(:shard_id, :records, :checkpointer, :millis_behind_latest, :shard_end,
                                     keyword_init: true) do
      # Whether the shard is known to have no records after these.
      def shard_end? = shard_end == true
    end

    # What `shutdown` is given. `shutdown_reason` is :TERMINATE, :ZOMBIE or :REQUESTED.
    ShutdownInput = Struct.new(:shard_id, :checkpointer, :shutdown_reason, keyword_init: true)
  end
end
