# frozen_string_literal: true

require_relative "log"
require_relative "terminal"
require_relative "times"

module Telekinesis
  module CLI
    # What all commands share: parsing, help and the connection flags.
    #
    # A subclass has the constants `SUMMARY`, `USAGE`, `DESCRIPTION` and `EXAMPLES`, declares its flags in `#flags`,
    # and does its work in `#call`, whose parameters are the command's arguments. `#call` returns whether it succeeded.
    class Command
      CONNECTION_FLAGS = {
        region: ["NAME", "Default: the region of the stream's ARN, AWS_REGION, or the profile's"],
        dynamodb_region: ["NAME", "For a lease table in another region than the stream's"],
        profile: ["NAME", "A profile of the AWS configuration files"],
        role_arn: ["ARN", "A role to assume"],
        endpoint: ["URL", "For both services, such as an emulator's. Default: AWS_ENDPOINT_URL"],
        kinesis_endpoint: ["URL", "For Kinesis alone"],
        dynamodb_endpoint: ["URL", "For DynamoDB alone"],
        request_timeout: ["SECONDS", Float, "For one attempt. Default: 30"]
      }.freeze

      def initialize
        @options = {}
        @log_level = nil
      end

      # @return [Boolean] whether it succeeded
      def start(arguments)
        catch(:helped) do
          arguments = parser.permute(arguments)
          check_count(arguments)
          configure_logging
          return call(*arguments)
        end
        true
      end

      private

      # The library's options, as the flags have given them.
      attr_reader :options

      def parser
        OptionParser.new("Usage: telekinesis #{self.class::USAGE}", 30) do |parser|
          parser.base.long.clear
          parser.separator("\n#{self.class::DESCRIPTION}\nOptions:")
          flags(parser)
          common_flags(parser)
          parser.separator("\nExamples:\n#{self.class::EXAMPLES.gsub(/^/, "    ")}")
        end
      end

      def common_flags(parser)
        parser.on("--log-level LEVEL", Logging::SEVERITIES, "debug, info, warn or error") { @log_level = _1 }
        parser.on("-h", "--help", "Show this") { throw :helped, $stdout.write(parser.help) }
        parser.separator("\nConnection (credentials come from the usual AWS chain):")
        CONNECTION_FLAGS.each do |name, (value, *description)|
          parser.on("#{flag_for(name)} #{value}", *description) { options[name] = _1 }
        end
      end

      def flag_for(option) = "--#{option.to_s.tr("_", "-")}"

      def stream_flag(parser) = parser.on("--stream STREAM", "The stream's name or ARN") { options[:stream] = _1 }

      def check_count(arguments)
        parameters = method(:call).parameters
        (_, name), = parameters.zip(arguments).find { |(kind, _), given| kind == :req && given.to_s.empty? }
        raise UsageError, "#{name.upcase} is missing" if name
        raise UsageError, "unexpected argument #{arguments[parameters.size].inspect}" if arguments[parameters.size]
      end

      def configure_logging = Logging.capture(Log.new(@log_level || :warn))

      # Has the library check options, and words its complaint for the command line.
      def checking
        yield
      rescue ArgumentError => e
        message = e.message.sub(/\A[\w-]+:(?= )/) do |label|
          name = label.chop.to_sym
          CONNECTION_FLAGS.key?(name) || %i[stream app].include?(name) ? flag_for(name) : name
        end
        raise UsageError, message.sub(/(?<=is required), as .*|, or a Testing::Backend/, "")
      end

      # @return [Native::Admin]
      def admin(table, connection = connect, **settings) = Native::Admin.new(connection, table, JSON.generate(settings))

      # @return [Native::Connection]
      def connect
        checking { Connection.new(Options.parse(options, Connection::OPTIONS)) }.open
      end
    end
  end
end
