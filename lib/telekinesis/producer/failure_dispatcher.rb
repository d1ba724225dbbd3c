# frozen_string_literal: true

module Telekinesis
  module Producer
    # The thread that calls an {AsyncProducer}'s failure handler, until the producer has stopped.
    #
    # @api private
    class FailureDispatcher
      REQUEST_METHODS = %i[on_kinesis_error on_kinesis_failure].freeze
      THREAD = "failures"

      # @return [Object] the handler, if it has the methods of one
      def self.check(handler)
        missing = []
        missing << "on_record_failure" unless handler.respond_to?(:on_record_failure)
        missing << REQUEST_METHODS.join(" or ") if REQUEST_METHODS.none? { |name| handler.respond_to?(name) }
        raise ArgumentError, "failure_handler: must answer #{missing.join(", and ")}" unless missing.empty?

        handler
      end

      def initialize(engine, handler, stream)
        @engine = engine
        @handler = handler
        @stream = stream
      end

      def start = Threads.start(THREAD, replace: true) { serve }

      private

      def serve
        # A child that the handler forks must not carry on its parent's loop.
        while @engine.ours? && (notice = @engine.next_notice)
          dispatch(*notice)
        end
      end

      def dispatch(kind, records, cause = nil)
        name = { records: :on_record_failure, retry: :on_kinesis_retry }.fetch(kind) { request_method }
        error = cause && Aws::KinesisError.about("put records to stream #{@stream}", cause, records:)
        RailsApp.wrap { @handler.public_send(name, *[error, records].compact) }
        taken = true
      rescue Exception => e # rubocop:disable Lint/RescueException -- whatever it is, the records were not taken
        raise unless @engine.ours?

        Logging.log(:error, "#{name} for stream #{@stream} raised #{Error.describe(e)}", backtrace: e.backtrace)
      ensure
        @engine.finish_notice(taken || false)
      end

      def request_method
        names = REQUEST_METHODS.select { |name| @handler.respond_to?(name) }
        return names.first if names.one?

        lineage = @handler.singleton_class.ancestors
        names.min_by { |name| lineage.index(@handler.method(name).owner) || 0 }
      end
    end
  end
end
