# frozen_string_literal: true

module Telekinesis
  # The base of every error that this gem raises, other than ArgumentError.
  class Error < RuntimeError
    # The class and message of an exception from the application's code.
    # A NameError's own message quotes its receiver, which may be a record or a secret.
    #
    # @api private
    def self.describe(error) = "#{error.class}: #{error.is_a?(NameError) ? "undefined #{error.name}" : error.message}"
  end

  module Aws
    # What the service, or the network, said to one request. It is the cause of a {KinesisError}.
    class ServiceError < Error
      # @return [String] such as "ResourceNotFoundException"
      attr_reader :code
      # @return [String, nil] nil if the service did not answer
      attr_reader :request_id

      def initialize(code, message, request_id = nil, retryable = false) # rubocop:disable Style/OptionalBooleanParameter
        super(message)
        @code = code
        @request_id = request_id
        @retryable = retryable
      end

      # Whether the same request can succeed later.
      def retryable? = @retryable
    end

    # A request failed for good.
    class KinesisError < Error
      NEXT_STEPS = {
        /\AResourceNotFound/ => "Check the name, the region and the account.",
        /\AAccessDenied/ => "Check the credentials, and that their IAM policy allows this call.",
        /\AKMS(?!Throttling)/ => "Check the stream's KMS key, and that the credentials may use it.",
        /Credentials|Token|Signature|UnrecognizedClient/ => "Check the credentials.",
        /\A(Network|Timeout)Error\z/ => "Check the endpoint, the region and the network.",
        /Throughput|Throttling|LimitExceeded/ => "Add capacity, or try again later."
      }.freeze
      private_constant :NEXT_STEPS

      # @return [Array<Array(Object, Object)>] the pairs that were not confirmed, if a producer failed
      attr_reader :records

      # @api private
      # @param action [String] completes "Could not ..."
      def self.about(action, cause, records: [])
        message = "Could not #{action}: #{cause.code}: #{cause.message.delete_suffix(".")}. #{next_step(cause.code)}"
        new(message.rstrip, cause:, records:)
      end

      # @api private
      def self.next_step(code) = NEXT_STEPS.find { |codes, _| codes.match?(code) }&.last

      def initialize(message = nil, cause: nil, records: [])
        super(message)
        @cause = cause
        @records = records
      end

      # @return [ServiceError] also when the error is handed to a failure handler instead of being raised
      def cause = @cause || super
    end
  end

  module Consumer
    # A checkpoint was refused because this worker no longer owns the shard.
    class LeaseLostError < Error; end

    # The lease table belongs to another stream, or to an earlier stream of this name.
    class StreamMismatchError < Error; end
  end
end
