# frozen_string_literal: true

module Telekinesis
  module Testing
    # The buffers of the async producers that write to one backend, which a test would otherwise have to flush.
    #
    # @api private
    class Producers
      SECONDS_BETWEEN_LOOKS = 0.002
      # A failure handler may put records again, to its own producer or to another.
      MOST_ROUNDS = 8

      def initialize(backend)
        @backend = backend
      end

      # Waits until their records are written or given up.
      #
      # @yieldparam stream [String] a name
      # @yieldreturn [Boolean] whether it refuses puts, so that waiting is futile
      def flush
        MOST_ROUNDS.times do
          busy = engines.select { |engine, stream| !yield(stream) && busy?(engine) }
          break if busy.empty?

          busy.each { |engine, stream| engine.flush(PATIENCE) || stuck(stream) }
        end
      end

      # @return [Hash] how many records each has retried
      def retries = engines.to_h { |engine, _| [engine, stats(engine).fetch(:retried)] }

      # Waits until each that has records for the stream, or for any stream, has been refused since `before`.
      def await_refusal(only, before)
        deadline = Testing.now + PATIENCE
        engines.each do |engine, stream|
          next if only && only != stream

          while busy?(engine) && stats(engine).fetch(:retried) == before.fetch(engine, 0)
            stuck(stream) if Testing.now > deadline
            engine.flush(SECONDS_BETWEEN_LOOKS)
          end
        end
      end

      private

      def engines
        Lifecycle.producer_connections.filter_map do |engine, connection|
          ours = (Testing.backend || connection.endpoint).equal?(@backend)
          [engine, Testing.stream_name(connection.stream)] if ours && !engine.handler_thread?
        end
      end

      def stats(engine) = JSON.parse(engine.stats, symbolize_names: true)
      def busy?(engine) = stats(engine).then { |stats| stats.fetch(:buffered) > stats.fetch(:held) }

      def stuck(stream)
        raise Error, "a producer for stream #{stream} still has records after #{PATIENCE} s. Is its handler stuck?"
      end
    end
  end
end
