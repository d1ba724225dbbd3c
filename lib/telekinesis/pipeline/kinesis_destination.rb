# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # Writes `[key, value]` pairs to a stream. A record that is given up fails the pipeline, unless there is a
    # `failure_handler:` to take it.
    class KinesisDestination < Destination
      # @param options [Hash] those of {Producer::AsyncProducer}, but for `on_full: :reject`
      def initialize(**options)
        super()
        if options[:on_full].to_s.casecmp?("reject")
          raise ArgumentError, "on_full: :reject would drop items; a pipeline waits for room"
        end

        @producer = Producer::AsyncProducer.create(options)
      end

      def write(pair)
        unless pair.is_a?(Array) && pair.size == 2
          raise ArgumentError, "an item for a stream must be a [key, value] pair, not this #{pair.class}"
        end

        @producer.put(pair[0], pair[1]) or raise Error, "the producer for stream #{@producer.stream} has closed"
      end

      # Returns once Kinesis has confirmed every record, however long an outage lasts.
      def flush = @producer.flush

      def finish = @producer.close
    end
  end
end
