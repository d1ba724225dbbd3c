# frozen_string_literal: true

require_relative "java_credentials"

module Telekinesis
  module CLI
    # A properties file of the Java MultiLangDaemon, as a consumer's options. See docs/multilang.md.
    class Properties
      LARGEST = 1 << 20

      # The daemon's versions disagree on the case of some keys.
      def self.fold(key) = key.to_s.downcase

      # Only the daemon's own keys. A processor may keep its settings in the same file, and its `endpoint` or
      # `table_name` is not ours.
      SAME_NAME = %i[
        table_name worker_id initial_position_in_stream max_records idle_time_between_reads_in_millis
        call_process_records_even_for_empty_record_list failover_time_millis max_leases_for_worker
        max_leases_to_steal_at_one_time shard_sync_interval_millis cleanup_leases_upon_shard_completion
        task_backoff_time_millis log_warning_for_task_after_millis shutdown_grace_millis billing_mode
        initial_lease_table_read_capacity initial_lease_table_write_capacity kinesis_endpoint dynamodb_endpoint
      ].freeze
      OPTIONS = {
        **SAME_NAME.to_h { |option| [option.name.delete("_"), option] },
        streamName: :stream, streamArn: :stream, applicationName: :app, workerIdentifier: :worker_id,
        regionName: :region, "kinesisClient.region": :region, "kinesisClient.endpointOverride": :kinesis_endpoint,
        dynamoDBRegionName: :dynamodb_region, "dynamoDbClient.region": :dynamodb_region,
        "dynamoDbClient.endpointOverride": :dynamodb_endpoint,
        "pollingConfig.maxRecords": :max_records,
        "pollingConfig.idleTimeBetweenReadsInMillis": :idle_time_between_reads_in_millis,
        "fanoutConfig.consumerName": :fan_out_consumer, "fanoutConfig.consumerArn": :fan_out_consumer
      }.transform_keys { |key| fold(key) }.freeze

      # Of two keys for one option, these win wherever they stand.
      PREFERRED = %w[streamArn kinesisClient.region fanoutConfig.consumerArn].map { fold(_1) }.freeze
      POLLING = %w[maxRecords idleTimeBetweenReadsInMillis retryGetRecordsInSeconds maxGetRecordsThreadPool]
                .flat_map { [fold(_1), fold("pollingConfig.#{_1}")] }.freeze
      RETRIEVAL_MODE = Options.one_of("FANOUT", "POLLING", "DEFAULT", default: "DEFAULT")
      INTEGER = Options.rule("an Integer") { |given| given if given.is_a?(Integer) }

      # @raise [Error] if it cannot be read
      def initialize(path)
        @path = path
        @entries = read.to_h { |key, text| [self.class.fold(key), [key, text.strip]] }
        @entries.delete_if { |_, (_, text)| text.empty? }
        @unused = @entries.transform_values(&:first)
      end

      # The value of a key, as the rule has it.
      def value(name, rule)
        key, text = @entries[self.class.fold(name)]
        @unused.delete(self.class.fold(name))
        Options.value(key || name, text && Options.from_text(text, rule), rule)
      rescue ArgumentError => e
        refuse(e.message.sub(": ", " "))
      end

      # Call it after {#value}, since it warns of the keys that nothing has read.
      #
      # @param flags [Hash] options from the command line, which take precedence
      # @param fan_out [Boolean] whether that is the default, unless a key is about polling
      def options(flags, fan_out:)
        found = { **plain_options, **starting_time, **credentials, **retrieval(fan_out) }
        found = found.except(:kinesis_endpoint, :dynamodb_endpoint) if flags[:endpoint]
        found = found.except(:credentials_from) if flags[:profile]
        found.merge(flags).tap do |options|
          require_key(options, :stream, "streamName")
          require_key(options, :app, "applicationName")
          options[:dynamodb_region] ||= flags[:region] || shared_region if key?("kinesisClient.region")
          Logging.log(:warn, "#{@path}: these keys have no effect here: #{@unused.values.join(", ")}") if @unused.any?
        end
      end

      def refuse(reason) = raise(Error, "#{@path}: #{reason}")

      private

      def key?(name) = @entries.key?(self.class.fold(name))

      # The region of the lease table, which does not follow `kinesisClient.region`: a new table would skip records.
      def shared_region
        value("regionName", Options.string) || ENV.fetch("AWS_REGION", "")[/.+/] ||
          refuse("kinesisClient.region does not say where the lease table is, so set dynamoDbClient.region too")
      end

      def read
        text = File.binread(@path, LARGEST + 1) || ""
        refuse("it is over #{LARGEST >> 20} MiB, so it is not a properties file") if text.bytesize > LARGEST
        Native::Relay.parse_properties(text.bytes)
      rescue SystemCallError => e
        refuse(e.class.new.message)
      rescue ArgumentError => e
        refuse(e.message)
      end

      def plain_options
        @entries.keys.partition { |key| !PREFERRED.include?(key) }.flatten.filter_map do |key|
          option = OPTIONS[key]
          [option, raw_value(key, Consumer::Configuration::RULES.fetch(option))] if option
        end.to_h
      end

      # Checked here only so that a complaint names the key. The configuration does the converting.
      def raw_value(key, rule)
        value(key, rule)
        Options.from_text(@entries.fetch(key).last, rule)
      end

      def starting_time
        seconds = value("initialPositionInStreamExtended", Options.integer(0..))
        seconds ? { initial_position_in_stream: Time.at(seconds) } : {}
      end

      def retrieval(fan_out)
        mode = value("retrievalMode", RETRIEVAL_MODE)
        { fan_out: mode == "DEFAULT" ? fan_out && !@entries.keys.intersect?(POLLING) : mode == "FANOUT" }
      end

      # The values are never quoted, since a provider's arguments can be secrets.
      def credentials
        provider = value("AwsCredentialsProvider", Options.string)
        for_table = value("AwsCredentialsProviderDynamoDB", Options.string)
        others = @unused.select { |key, _| key.include?("credential") && !key.include?("cloudwatch") }.values
        others << "AwsCredentialsProviderDynamoDB" unless [nil, provider].include?(for_table)
        refuse("#{others.first} cannot be honoured: set only AwsCredentialsProvider, for both services") if others.any?
        return {} unless provider

        JavaCredentials.options(provider) ||
          refuse("AwsCredentialsProvider #{provider[/[\w.]*/][0, 100]} cannot be honoured as it is given, and no " \
                 "other credentials are used in its place. Name one of Amazon's providers, such as " \
                 "DefaultCredentialsProvider, or ProfileCredentialsProvider|NAME")
      end

      def require_key(options, option, key)
        refuse("#{key} is missing") unless options[option]
      end
    end
  end
end
