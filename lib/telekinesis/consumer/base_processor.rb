# frozen_string_literal: true

module Telekinesis
  module Consumer
    # A processor that does nothing, to inherit from. Any object that answers `process_records` will also do.
    #
    # A processor serves one shard. Its calls never overlap, though they may change threads. If one raises,
    # the processor is shut down as :ZOMBIE and a new one resumes from the last checkpoint.
    class BaseProcessor
      # @param input [InitializationInput]
      def init(input); end

      # @param input [ProcessRecordsInput]
      def process_records(input); end

      # @param input [ShutdownInput]
      def shutdown(input); end
    end
  end
end
