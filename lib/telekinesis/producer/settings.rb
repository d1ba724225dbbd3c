# frozen_string_literal: true

module Telekinesis
  module Producer
    # The producers' options, and their form for the native side.
    #
    # @api private
    module Settings
      MOST_RECORDS_IN_A_REQUEST = 500
      DEFAULT_RETRIES = 5

      SENDING = {
        send_size: Options.integer(1..MOST_RECORDS_IN_A_REQUEST, default: MOST_RECORDS_IN_A_REQUEST),
        worker_count: Options.integer(1..1024, default: 8),
        retries: Options.rule("an Integer of at least 0, or Float::INFINITY") do |given|
          given == Float::INFINITY ? given : Options.integer(0..).convert.call(given)
        end,
        retry_interval: Options.duration(default: 1.0),
        ordered: Options.boolean,
        aggregate: Options.boolean
      }.freeze

      BUFFERING = {
        send_every_ms: Options.duration(:milliseconds, default: 0.1),
        queue_size: Options.integer(1.., default: 100_000),
        max_buffer_bytes: Options.integer(1.., default: 32 << 20)
      }.freeze

      SYNC = Connection::OPTIONS.merge(SENDING).freeze
      ASYNC = SYNC.merge(
        BUFFERING,
        on_full: Options.one_of(:block, :reject, default: :block),
        close_timeout: Options.duration(default: 25),
        failure_handler: Options.rule("a failure handler") { |given| FailureDispatcher.check(given) }
      ).freeze

      class << self
        # `put_all` streams through a buffer of the default size.
        def for_sync(options) = generate(Options.parse({}, BUFFERING).merge(options), :caller, DEFAULT_RETRIES)

        def for_async(options)
          handler = options[:failure_handler]
          return generate(options, :hold, Float::INFINITY) unless handler

          generate(options, handler.respond_to?(:on_kinesis_retry) ? :handler_with_retries : :handler, DEFAULT_RETRIES)
        end

        # For `telekinesis put`, which decides for itself when to give up.
        def for_upload(given)
          generate(Options.parse(given, SENDING.merge(BUFFERING)), :handler_with_retries, Float::INFINITY)
        end

        def check_pairs(pairs)
          return if pairs.is_a?(Enumerable)

          raise ArgumentError, "put_all takes a Hash or an Enumerable of [key, value] pairs, not a #{pairs.class}"
        end

        private

        def generate(options, disposal, default_retries)
          retries = options[:retries] || default_retries
          settings = options.slice(*SENDING.keys, :queue_size, :max_buffer_bytes)
          JSON.generate(
            settings.merge(send_every: options[:send_every_ms], retries: (retries if retries.finite?), disposal:)
          )
        end
      end
    end
  end
end
