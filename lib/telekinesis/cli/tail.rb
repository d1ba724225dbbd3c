# frozen_string_literal: true

require "fcntl"

require_relative "command"

module Telekinesis
  module CLI
    # `telekinesis tail`
    class Tail < Command
      SUMMARY = "Print a stream's records"
      USAGE = "tail STREAM [options]"
      DESCRIPTION = <<~TEXT.freeze
        Prints each record on a line, in order within a shard, and follows splits and merges. It needs
        no lease table, and moves no app. On a terminal, control characters are escaped.

        #{Times::HELP}
      TEXT
      EXAMPLES = <<~TEXT
        telekinesis tail events
        telekinesis tail events --from 2026-05-17T09:00 --until 2026-05-17T09:05 | grep refund
        telekinesis tail events --json --no-follow > events.jsonl
      TEXT

      def initialize
        super
        @from = @until = @shard = nil
        @follow = true
        @json = false
      end

      def call(stream)
        raise UsageError, "--until must be later than --from" if @until && @from.is_a?(Time) && @until <= @from

        options[:stream] = stream
        connection = connect
        from = origin
        shard = look_at(stream, connection)
        CLI.say("Waiting for new records. `--from oldest` shows earlier ones.") if from == "LATEST" && $stdout.tty?
        exit_with_reader
        print_records(connection, from: Times.native(from), until: until_millis, shard:)
        true
      end

      private

      def flags(parser)
        parser.on("--from POSITION", "latest, oldest or a TIME. Default: latest, or oldest",
                  "if there is nothing to wait for") { @from = Times.position("--from", _1) }
        parser.on("--until TIME", "Only records that arrived before then") { @until = Times.time("--until", _1) }
        parser.on("-f", "--follow", "Wait for new records, which is the default") { @follow = true }
        parser.on("--no-follow", "End at the newest record") { @follow = false }
        parser.on("--shard ID", "Only this shard, by its id or its number") { @shard = _1 }
        parser.on("--json", "An object for each record, with its data in Base64") { @json = true }
      end

      def waits? = @follow && (@until.nil? || @until > Time.now)

      def origin = @from || Times::POSITIONS.fetch(waits? ? "latest" : "oldest")

      def until_millis = @until && Times.millis(@until)

      # Fails soon on a stream that cannot be reached, for which a worker would wait.
      #
      # @return [String, nil] the id of the one shard to read
      def look_at(stream, connection)
        # The worker warns of a `--from` that has expired, and once is enough.
        ids = admin("", connection).shard_ids((until_millis unless @from.is_a?(Time)))
        return unless @shard

        wanted = @shard.match?(/\A\d+\z/) ? "shardId-#{@shard.rjust(12, "0")}" : @shard
        return wanted if ids.include?(wanted)

        raise Error, "Stream #{stream} has no shard #{wanted}. Its shards go from #{ids.min} to #{ids.max}."
      end

      # Or `tail | head` would wait for one more record. A pipe's writing end is "readable" once it has no reader.
      def exit_with_reader
        return unless $stdout.stat.pipe? && ($stdout.fcntl(Fcntl::F_GETFL) & Fcntl::O_ACCMODE) == Fcntl::O_WRONLY

        Threads.start("pipe") { exit!(true) if IO.select([$stdout]) } # rubocop:disable Lint/IncompatibleIoSelectWithFiberScheduler
      end

      def print_records(connection, **range)
        settings = JSON.generate(**range, follow: @follow, json: @json, escape: $stdout.tty?)
        $stdout.binmode
        Native.tail(connection, settings) do |lines|
          $stdout.write(lines)
          lines.clear # or megabytes pile up between collections
        end
      end
    end
  end
end
