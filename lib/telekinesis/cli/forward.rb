# frozen_string_literal: true

require_relative "properties"
require_relative "worker_command"

module Telekinesis
  module CLI
    # `telekinesis forward`
    class Forward < WorkerCommand
      SUMMARY = "Post each record to an HTTP endpoint"
      USAGE = "forward --stream STREAM --app APP -u URL [options]"
      DESCRIPTION = <<~TEXT.freeze
        Posts each record to URL, and one key's records in order. A 2xx reply acknowledges a record. Anything
        else is retried, and no record is skipped unless it is in the --dead-letter file.

        It also reads DESTINATION_URL, LOGGER_FILE and LOGGER_LEVEL from the environment.

        #{SIGNALS_HELP}

        #{Times::HELP}
      TEXT
      EXAMPLES = <<~TEXT
        telekinesis forward --stream events --app hooks -u http://localhost:8080/events
        telekinesis forward --stream events --app hooks -u https://example.com/in -n 64 --batch 100
        telekinesis forward --properties app.properties --dead-letter failed.jsonl --give-up-on 500,569,reset
      TEXT
      # Those of winston, which Kinesis Interface logged with.
      LOGGER_LEVELS = { "error" => :error, "warn" => :warn, "info" => :info, "http" => :info, "verbose" => :debug,
                        "debug" => :debug, "silly" => :debug }.freeze
      DECIMAL = OptionParser::DecimalInteger

      def initialize
        super
        @settings = { url: variable("DESTINATION_URL"), headers: [], connections: 16, unordered: false, timeout: 30 }
        @dead_letter = { give_up_on: [] }
      end

      def call
        given = @properties ? properties_options : options
        refuse_options(given, :auto_checkpoint, :dead_letter, :max_attempts)
        raise UsageError, "--url is required, unless DESTINATION_URL is set" unless @settings[:url]

        settings = JSON.generate({ **@settings, body:, dead_letter: })
        # Each process makes its own. This one finds what is wrong before any of them starts.
        checking { Native::Relay.forwarder(settings) }
        work(given) { Native::Relay.forwarder(settings) }
      end

      private

      def flags(parser)
        request_flags(parser)
        dead_letter_flags(parser)
        parser.on("--properties FILE", "A KCL properties file. Flags take precedence") { @properties = _1 }
        super
      end

      def request_flags(parser)
        parser.on("-u", "--url URL", "Where to post. Default: DESTINATION_URL") { @settings[:url] = _1 }
        parser.on("-n", "--connections N", DECIMAL, "Most requests at once. Default: 16") do |count|
          @settings[:connections] = within(1..10_000, "--connections", count)
        end
        parser.on("--unordered", "Let one key's requests overlap too") { @settings[:unordered] = true }
        parser.on("--format FORMAT", %w[raw json], "raw, the data (the default), or json, an object") { @format = _1 }
        parser.on("--batch N", DECIMAL, "Send arrays of up to N objects") { @batch = within(1..10_000, "--batch", _1) }
        parser.on("-H", "--header NAME:VALUE", "Add a header; may be repeated") { @settings[:headers] << header(_1) }
        parser.on("--timeout SECONDS", Float, "For the endpoint's reply. Default: 30") do |seconds|
          @settings[:timeout] = checking { Options.value("--timeout", seconds, Options.duration(zero: false)) }
        end
      end

      def dead_letter_flags(parser)
        parser.on("--dead-letter FILE", "Where records that are given up go") { @dead_letter[:path] = _1 }
        parser.on("--give-up-on LIST", "Statuses (400, 4xx), reset, timeout or refused") do |list|
          @dead_letter[:give_up_on] += list.split(",", -1).flat_map { failures(_1.strip) }
        end
        parser.on("--max-attempts N", DECIMAL, "Give a record up after N failures of any kind") do |count|
          @dead_letter[:max_attempts] = within(1..1_000_000, "--max-attempts", count)
        end
      end

      def header(text)
        name, colon, value = text.partition(":")
        colon.empty? ? raise(UsageError, "--header takes NAME:VALUE") : [name, value.strip]
      end

      def failures(text)
        case text.downcase
        when "reset", "timeout", "refused" then [text.downcase]
        when /\A[3-9]\d\d\z/ then [text.to_i]
        when /\A[3-9]xx\z/ then Array.new(100) { (text.to_i * 100) + _1 }
        else raise UsageError, "--give-up-on takes statuses from 300, reset, timeout or refused, not #{text.inspect}"
        end
      end

      def body
        raise UsageError, "--batch sends JSON, so it cannot go with --format raw" if @batch && @format == "raw"

        @batch ? { batch: @batch } : @format || "raw"
      end

      def dead_letter
        gives_up = @dead_letter[:give_up_on].any? || @dead_letter.key?(:max_attempts)
        return (@dead_letter if gives_up) if gives_up == @dead_letter.key?(:path)
        raise UsageError, "--dead-letter needs --give-up-on or --max-attempts" unless gives_up

        raise UsageError, "--give-up-on and --max-attempts need --dead-letter FILE, so that no record is lost"
      end

      # Kinesis Interface ran on KCL 1, which always polls.
      def properties_options = Properties.new(@properties).options(options, fan_out: false)

      def configure_logging
        level = @log_level || LOGGER_LEVELS.fetch(variable("LOGGER_LEVEL")&.downcase || "info") do |name|
          raise UsageError, "LOGGER_LEVEL must be one of #{LOGGER_LEVELS.keys.join(", ")}, not #{name.inspect}"
        end
        path = variable("LOGGER_FILE")
        Logging.capture(Log.new(level, stamped: true, file: path && File.open(path, "a").tap { _1.sync = true }))
      rescue SystemCallError => e
        raise Error, "LOGGER_FILE #{path} cannot be written: #{e.class.new.message}"
      end

      def variable(name)
        text = ENV.fetch(name, "").dup.force_encoding(Encoding::UTF_8).scrub.strip
        text unless text.empty?
      end
    end
  end
end
