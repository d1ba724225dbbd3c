# frozen_string_literal: true

require_relative "command"
require_relative "runner"
require_relative "supervisor"

module Telekinesis
  module CLI
    # A command that runs a consumer until it is stopped: its flags, its processes and its metrics port.
    #
    # A subclass's `#call` does what is needed once, before any fork, and ends with {#work}.
    class WorkerCommand < Command
      SIGNALS_HELP = "TERM or Ctrl-C finishes the batches under way and releases the leases. QUIT or a second " \
                     "Ctrl-C\nstops at once. TTIN prints every thread's backtrace."
      MOST_PROCESSES = 1024

      def initialize
        super
        @processes = nil
        @metrics_host = "127.0.0.1"
        @metrics_port = nil
      end

      private

      def flags(parser)
        stream_flag(parser)
        parser.on("--app APP", "The consumer group, which names its lease table") { options[:app] = _1 }
        parser.on("--from POSITION", "Where a new app starts: latest (the default), oldest or a TIME") do |text|
          options[:initial_position_in_stream] = Times.position("--from", text)
        end
        parser.on("-o", "--option NAME=VALUE", "Any consumer option, such as max_records=500") { add_option(_1) }
        parser.on("--processes N", OptionParser::DecimalInteger, "Fork and supervise this many workers") do |count|
          @processes = within(1..MOST_PROCESSES, "--processes", count)
        end
        parser.on("--metrics-port PORT", OptionParser::DecimalInteger, "Serve /metrics and /health") do |port|
          @metrics_port = within(0..65_535, "--metrics-port", port)
        end
        parser.on("--metrics-host ADDRESS", "Where to listen. Default: 127.0.0.1") { @metrics_host = _1 }
      end

      def within(range, flag, number)
        range.cover?(number) ? number : raise(UsageError, "#{flag} takes #{range.min} to #{range.max}, not #{number}")
      end

      def add_option(pair)
        name, text = pair.split("=", 2)
        raise UsageError, "--option takes NAME=VALUE, not #{pair.inspect}" unless text

        name = name.tr("-", "_").to_sym
        options[name] = option_value(name, text)
      end

      def option_value(name, text)
        return Times.time(name.to_s, text) if name == :timestamp_at_initial_position_in_stream

        Options.from_text(text, Consumer::Configuration::RULES[name])
      end

      def refuse_options(given, *names)
        name = names.find { |candidate| given[candidate] }
        raise UsageError, "the option #{name} does not apply to this command" if name
      end

      def configure_logging = Logging.capture(Log.new(@log_level || :info, stamped: true))

      # Runs the workers until they are stopped.
      #
      # @param given [Hash] the consumer's options
      # @yieldreturn [Proc, Native::Processors] in each worker's process: what makes its processors
      # @return [Boolean] whether all stopped cleanly
      def work(given = options, &processors)
        configuration = checking { Consumer::Configuration.new(given) }
        monitor = open_monitor(configuration)
        Logging.log(:info, "starting app #{configuration.app} on stream #{configuration.stream}")
        start = ->(own) { Consumer::Dispatcher.new(own, processors.call) }
        signals = Runner.trap_signals
        return Runner.new(signals, monitor&.link(0)).run(start.call(configuration)) unless @processes

        Supervisor.new(@processes, signals, monitor) { |slot| start.call(configuration.numbered(slot)) }.run
      end

      def open_monitor(configuration)
        return unless @metrics_port

        monitor = Native::Monitor.new(@metrics_host, @metrics_port, configuration.stream, configuration.app,
                                      @processes || 1)
        CLI.say("Serving /metrics and /health on http://#{monitor.address}")
        monitor
      end
    end
  end
end
