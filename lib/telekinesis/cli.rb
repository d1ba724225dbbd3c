# frozen_string_literal: true

require "optparse"

require_relative "../telekinesis"
require_relative "cli/forward"
require_relative "cli/multilang"
require_relative "cli/put"
require_relative "cli/reset"
require_relative "cli/run"
require_relative "cli/status"
require_relative "cli/tail"

module Telekinesis
  # The `telekinesis` command. See docs/cli.md.
  #
  # @api private
  module CLI
    # The command line itself is wrong.
    class UsageError < Error; end

    COMMANDS = {
      "put" => Put,
      "tail" => Tail,
      "run" => Run,
      "status" => Status,
      "reset" => Reset,
      "forward" => Forward,
      "multilang" => Multilang
    }.freeze

    class << self
      # @return [Integer] the exit status
      def run(arguments)
        $stdout.sync = true
        name, *rest = arguments.map { |argument| argument.dup.force_encoding(Encoding::UTF_8) }
        dispatch(name, rest) ? 0 : 1
      rescue UsageError, OptionParser::ParseError => e
        help = ["telekinesis", (name if COMMANDS.key?(name)), "--help"].compact.join(" ")
        complain("#{e.message.sub(/(?<![.?])\z/, ".")} See `#{help}`.", 2)
      rescue Errno::EPIPE
        0
      rescue StandardError, ScriptError => e
        complain(e.is_a?(Error) ? e.message : "#{e.message} (#{e.class})", 1)
      end

      # One line on standard error. Unlike `warn`, it ignores `-W0`.
      def say(text)
        $stderr.write("#{Terminal.fresh_line}#{Logging.printable(text)}\n")
      rescue Errno::EPIPE
        nil
      end

      private

      def dispatch(name, arguments)
        unreadable = [*name, *arguments].find { |argument| !argument.valid_encoding? }
        raise UsageError, "#{unreadable.inspect} is not UTF-8" if unreadable

        case name
        when nil, "-h", "--help" then $stdout.write(overview)
        when "help" then dispatch(arguments.first, ["--help"])
        when "-v", "--version" then $stdout.write("telekinesis #{VERSION}\n")
        when /\A-/ then raise UsageError, "a command must come before #{name}"
        else COMMANDS.fetch(name) { refuse_unknown(name) }.new.start(arguments)
        end
      ensure
        Reporter.flush
      end

      def complain(message, status)
        say("telekinesis: #{message.scrub.strip.gsub(/\s*\n\s*/, " ")}")
        status
      end

      def refuse_unknown(name)
        require "did_you_mean"
        nearest = DidYouMean::SpellChecker.new(dictionary: COMMANDS.keys).correct(name).first
        raise UsageError, "there is no command #{name.inspect}#{"; did you mean #{nearest}?" if nearest}"
      end

      def overview
        <<~TEXT
          Usage: telekinesis COMMAND [options]

          Writes to Amazon Kinesis streams, reads them, and runs and looks after their consumers.

          Commands:
          #{COMMANDS.map { |name, command| "    #{name.ljust(12)}#{command::SUMMARY}" }.join("\n")}

          Examples:
              echo hello | telekinesis put events
              telekinesis tail events --from 5m

          `telekinesis COMMAND --help` has a command's options and more examples.
        TEXT
      end
    end
  end
end
