# frozen_string_literal: true

require "etc"

module Telekinesis
  module Consumer
    # A consumer's options, checked, and turned into the engine's settings. The engine holds the defaults.
    #
    # @api private
    class Configuration
      flag = Options.boolean(default: nil)
      count = Options.integer(1..)
      millis = Options.duration(:milliseconds)
      positive_millis = Options.duration(:milliseconds, zero: false)

      # Each option that is one of the engine's settings: its name there, and its rule.
      SETTINGS = {
        app: [:app, Options.string(default: :required)],
        worker_id: [:worker_id, Options.string],
        failover_time_millis: [:failover, positive_millis],
        max_leases_for_worker: [:max_leases, count],
        max_leases_to_steal_at_one_time: [:max_lease_moves, count],
        cleanup_leases_upon_shard_completion: [:clean_up_leases, flag],
        shard_sync_interval_millis: [:listing_interval, positive_millis],
        fan_out: [:fan_out, flag],
        fan_out_consumer: [:fan_out_consumer, Options.string],
        max_records: [:max_records, Options.integer(1..10_000)],
        max_prefetch_bytes: [:max_prefetch_bytes, count],
        idle_time_between_reads_in_millis: [:idle, millis],
        concurrency: [:concurrency, count],
        call_process_records_even_for_empty_record_list: [:deliver_empty_batches, flag],
        auto_checkpoint: [:auto_checkpoint, flag],
        max_attempts: [:max_attempts, count],
        task_backoff_time_millis: [:crash_backoff, positive_millis],
        log_warning_for_task_after_millis: [:stall_after, positive_millis],
        shutdown_grace_millis: [:shutdown_timeout, millis]
      }.freeze

      ALIASES = {
        application: :app, stream_name: :stream, stream_arn: :stream, region_name: :region,
        dynamo_db_endpoint: :dynamodb_endpoint
      }.freeze

      # The KCL's options for mechanisms that this consumer does not have.
      WITHOUT_EFFECT = %i[
        parent_shard_poll_interval_millis validate_sequence_number_before_checkpointing user_agent
        metrics_level metrics_buffer_time_millis metrics_max_queue_size metrics_enabled_dimensions
        common_client_config kinesis_client_config dynamo_db_client_config cloud_watch_client_config
        ignore_unexpected_child_shards skip_shard_sync_at_startup_if_leases_exist shard_sync_strategy_type
        lease_cleanup_interval_millis completed_lease_cleanup_threshold_millis garbage_lease_cleanup_threshold_millis
        leases_recovery_auditor_execution_frequency_millis leases_recovery_auditor_inconsistency_confidence_threshold
        list_shards_backoff_time_in_millis max_list_shards_retry_attempts max_initialization_attempts
        data_fetching_strategy max_pending_process_records_input max_cache_byte_size max_records_count
        idle_millis_between_calls timeout_in_seconds retry_get_records_in_seconds
        max_lease_renewal_threads max_get_records_thread_pool shard_prioritization_strategy
      ].freeze

      time = Options.rule("a Time") { |given| given if given.is_a?(Time) && !given.to_i.negative? }
      sentinel = Options.one_of("LATEST", "TRIM_HORIZON", "AT_TIMESTAMP")
      capacity = Options.integer(1..(2**31))

      RULES = {
        **Connection::OPTIONS,
        **SETTINGS.transform_values(&:last),
        table_name: Options.string,
        initial_position_in_stream: Options.rule('"LATEST", "TRIM_HORIZON" or a Time') do |given|
          time.convert.call(given) || sentinel.convert.call(given)
        end,
        timestamp_at_initial_position_in_stream: time,
        billing_mode: Options.one_of("PAY_PER_REQUEST", "PROVISIONED"),
        initial_lease_table_read_capacity: capacity,
        initial_lease_table_write_capacity: capacity,
        dead_letter: Options.rule("an object that answers call") { |given| given if given.respond_to?(:call) },
        **WITHOUT_EFFECT.to_h { |name| [name, Options.rule("anything") { true }] }
      }.freeze

      DEFAULT_CAPACITY = 10

      attr_reader :connection

      # @param defaults [Hash] for options that are not given, under any of their names
      # @param overrides [Hash] whatever is given
      def initialize(given, defaults = {}, overrides = {})
        given = defaults.merge(flatten(given)) { |_, default, value| value || default }
        @options = Options.parse(given.merge(overrides), RULES)
        @connection = Connection.new(@options)
        @initial_position = initial_position
        ignored = WITHOUT_EFFECT.select { |name| @options[name] }
        Logging.log(:warn, "these KCL options have no effect here: #{ignored.join(", ")}") unless ignored.empty?
      end

      def stream = connection.stream
      def app = @options.fetch(:app)
      def table_name = @options[:table_name] || app
      def dead_letter = @options[:dead_letter]

      # Each call without a `worker_id` makes up a new one, so that forked children differ.
      def settings
        SETTINGS.to_h { |option, (setting, _)| [setting, @options[option]] }.merge(
          worker_id: @options[:worker_id] || new_worker_id,
          initial_position: @initial_position,
          dead_letter: !dead_letter.nil?,
          billing:
        ).compact
      end

      # A copy for one of several processes, which must not share a `worker_id`.
      def numbered(number)
        dup.tap { |copy| copy.options = @options.merge(worker_id: @options[:worker_id]&.+("-#{number}")) }
      end

      def inspect = "#<#{self.class} app=#{app.inspect}>"

      protected

      attr_writer :options

      private

      def flatten(given)
        given = Options.symbolize(given)
        nested = Options.symbolize(given.delete(:options) || {})
        (given.to_a + nested.to_a).each_with_object({}) do |(name, value), flat|
          name = ALIASES.fetch(name, name)
          next if value.nil? && flat.key?(name)
          raise ArgumentError, "#{name}: is given twice, with different values" unless [nil, value].include?(flat[name])

          flat[name] = value
        end
      end

      def initial_position
        position, time = @options.values_at(:initial_position_in_stream, :timestamp_at_initial_position_in_stream)
        if (position == "AT_TIMESTAMP") != !time.nil? && position
          raise ArgumentError, 'timestamp_at_initial_position_in_stream: goes with "AT_TIMESTAMP", and only with it'
        end

        position = time || position
        position.is_a?(Time) ? { AT_TIMESTAMP: (position.to_r * 1000).floor } : position
      end

      def billing
        read, write = @options.values_at(:initial_lease_table_read_capacity, :initial_lease_table_write_capacity)
        mode = @options[:billing_mode] || ("PROVISIONED" if read || write)
        { provisioned: { read: read || DEFAULT_CAPACITY, write: write || DEFAULT_CAPACITY } } if mode == "PROVISIONED"
      end

      def new_worker_id
        "#{Etc.uname[:nodename]}:#{Process.pid}:#{Random.urandom(4).unpack1("H*")}"
      end
    end
  end
end
