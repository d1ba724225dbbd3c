# frozen_string_literal: true

module Telekinesis
  module Producer
    # A failure handler that says on `$stderr` how many records were given up and why, and discards them.
    class WarnFailureHandler < NoopFailureHandler
      def on_record_failure(failures)
        failures.group_by { |_, _, code| code }.each do |code, alike|
          warn_of(alike.size, "#{code}: #{alike.first.last}")
        end
      end

      def on_kinesis_error(error, pairs) = warn_of(pairs.size, error.message)
      def on_kinesis_failure(error, pairs) = warn_of(pairs.size, error.message)

      private

      def warn_of(count, cause) = warn(Logging.printable("telekinesis: discarded #{count} record(s): #{cause}"))
    end
  end
end
