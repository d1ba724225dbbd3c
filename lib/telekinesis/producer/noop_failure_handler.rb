# frozen_string_literal: true

module Telekinesis
  module Producer
    # A failure handler that discards what it is given. As a base class, it shows the methods of a handler.
    #
    # A producer calls its handler on a thread of its own, one call at a time. Records are the handler's once it
    # returns. If it raises, the producer keeps them for a {DeliveryError}.
    class NoopFailureHandler
      # Records were given up, each for its own reason.
      #
      # @param failures [Array<Array(String, String, String, String)>] `[key, value, error_code, error_message]`
      def on_record_failure(failures); end

      # Records were given up because their request failed for good.
      # Of this method and {#on_kinesis_failure}, only the most derived is called.
      #
      # @param error [Aws::KinesisError]
      # @param pairs [Array<Array(String, String)>]
      def on_kinesis_error(error, pairs); end

      # The other name of {#on_kinesis_error}.
      def on_kinesis_failure(error, pairs); end

      # A request failed, and the producer will send its records again. A handler need not have this method.
      def on_kinesis_retry(error, pairs); end
    end
  end
end
