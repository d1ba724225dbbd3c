# frozen_string_literal: true

require_relative "app_command"

module Telekinesis
  module CLI
    # `telekinesis reset`
    class Reset < AppCommand
      SUMMARY = "Move an app, to replay records or to skip them"
      USAGE = "reset APP --stream STREAM --to POSITION [options]"
      DESCRIPTION = <<~TEXT.freeze
        Moves every checkpoint of an app, across splits and merges. It refuses while workers are alive,
        shows the old and the new positions, and asks. If it is interrupted, run it again.

        #{Times::HELP}
      TEXT
      EXAMPLES = <<~TEXT
        telekinesis reset search --stream events --to 6h
        telekinesis reset search --stream events --to latest --yes
      TEXT
      # Clocks differ a little.
      FURTHEST_AHEAD = 60

      def initialize
        super
        @to = @failover = nil
        @yes = false
      end

      def call(app)
        check_flags
        native = admin(app, **{ failover: @failover }.compact)
        plan = JSON.parse(native.plan_reset(JSON.generate(Times.native(@to))), symbolize_names: true)
        propose(app, plan)
        apply(native)
        CLI.say("Reset #{app} to #{target}. Its workers can be started.")
        true
      end

      private

      def flags(parser)
        super
        parser.on("--to POSITION", "oldest, latest or a TIME") { @to = Times.position("--to", _1) }
        parser.on("-y", "--yes", "Do not ask") { @yes = true }
        parser.on("--failover SECONDS", Float, "How long an owner must be silent to count as dead.",
                  "Default: 10, as for workers") { @failover = _1 }
      end

      def configure_logging = Logging.capture(Log.new(@log_level || :info))

      def check_flags
        raise UsageError, "--to is required" unless @to
        raise UsageError, "--to #{target} is in the future" if @to.is_a?(Time) && @to > Time.now + FURTHEST_AHEAD

        @failover = checking { Options.value("--failover", @failover, Options.duration(zero: false)) }
      end

      def target = @to.is_a?(Time) ? Times.stamp(@to) : Times::POSITIONS.key(@to)

      # For other commands a closed pipe is a success.
      def propose(app, plan)
        show(**plan)
        confirm(app) unless @yes
      rescue Errno::EPIPE
        raise Error, "Nothing was changed, since the output was closed before the positions were shown."
      end

      def show(old:, new:, is_java_only:)
        before = old.to_h { |row| [row[:shard_id], [checkpoint(row), lag(row)]] }
        others = @to == "LATEST" ? "(skipped)" : "(after its parents)"
        cells = (before.keys | new).sort.map do |id|
          [id, *before.fetch(id, %w[- -]), new.include?(id) ? target : others]
        end
        Reporter.flush
        $stdout.write([*Terminal.table([%w[SHARD OLD LAG NEW], *cells]), ""].join("\n"))
        return unless is_java_only && @to != "TRIM_HORIZON"

        Logging.log(:warn, "Java workers ignore the time in a lease: for latest they start when they take it, and " \
                           "for a TIME they need it in their own configuration")
      end

      def confirm(app)
        $stderr.write(Logging.printable("Reset #{app} to #{target}? [y/N] "))
        answer = $stdin.gets
        $stderr.write("\n") unless answer && $stdin.tty?
        raise Error, "Nothing was changed. Pass --yes to go ahead without a question." unless answer
        raise Error, "Nothing was changed." unless answer.b.match?(/\A\s*y(es)?\s*\z/i)
      end

      def apply(native)
        native.reset(target)
      rescue SignalException, Aws::KinesisError
        CLI.say("The reset may be half done. Run it again; workers refuse to start until it is complete.")
        raise
      end
    end
  end
end
