# frozen_string_literal: true

module Telekinesis
  module Producer
    # Records were given up, and no failure handler took them. They are now the application's.
    class DeliveryError < Error
      # @return [Array<Array(String, String, String, String)>] `[key, value, error_code, error_message]` for each.
      #   It is empty when the records that this thread put were handed to another thread.
      attr_reader :records

      class << self
        # @api private
        # @param elsewhere [Integer] how many of this thread's records another thread was handed
        def about(stream, records, cause, elsewhere)
          sentences = []
          sentences << summarize(stream, records, cause) unless records.empty?
          unless elsewhere.zero?
            sentences << "#{count(elsewhere)} that this thread put to stream #{stream} could not be delivered, " \
                         "and went to another thread in its DeliveryError."
          end
          new(Logging.printable(sentences.join(" ")), records:, cause:)
        end

        # @api private
        def merge(errors)
          new(errors.map(&:message).join(" "), records: errors.flat_map(&:records), cause: errors.first.cause)
        end

        private

        def summarize(stream, records, cause)
          _, _, code, message = records.first
          others = records.map { |record| record[2] }.uniq - [code]
          ["Could not deliver #{count(records.size)} to stream #{stream}: #{code}: #{message.delete_suffix(".")}.",
           ("Others failed with #{others.join(", ")}." unless others.empty?),
           cause && Aws::KinesisError.next_step(cause.code),
           "Rescue this error and keep its records, or give the producer a failure_handler: that takes them."]
            .compact.join(" ")
        end

        def count(records) = records == 1 ? "1 record" : "#{records} records"
      end

      def initialize(message = nil, records: [], cause: nil)
        super(message)
        @records = records
        @cause = cause
      end

      # @return [Aws::ServiceError, nil] why the first record was given up
      def cause = @cause || super
    end
  end
end
