# frozen_string_literal: true

require_relative "app_command"

module Telekinesis
  module CLI
    # `telekinesis status`
    class Status < AppCommand
      SUMMARY = "Show each shard's owner, checkpoint and lag"
      USAGE = "status APP --stream STREAM [options]"
      DESCRIPTION = <<~TEXT
        Shows how far an app has got. Lag is the age of the oldest record past the checkpoint. APP names
        the lease table, which may be a Java application's. Nothing is written.
      TEXT
      EXAMPLES = <<~TEXT
        telekinesis status search --stream events --watch
        telekinesis status search --stream events --json | jq .max_lag_seconds
      TEXT
      SECONDS_BETWEEN_LOOKS = 3
      BAR_WIDTH = 10
      # The bars are drawn against the worst lag, but a few seconds must not look alarming.
      SHORTEST_FULL_BAR = 60.0

      def initialize
        super
        @json = @watch = false
      end

      def call(app)
        @app = app
        native = admin(app)
        show(native.status)
        while @watch
          sleep SECONDS_BETWEEN_LOOKS
          show_again(native)
        end
        true
      end

      private

      def flags(parser)
        super
        parser.on("--json", "One JSON object, on one line") { @json = true }
        parser.on("--watch", "Look again every #{SECONDS_BETWEEN_LOOKS} seconds") { @watch = true }
      end

      def show_again(native)
        show(native.status)
      rescue Aws::KinesisError => e
        raise unless e.cause.retryable?

        Logging.log(:warn, e.message)
      end

      def show(json)
        rows = JSON.parse(json, symbolize_names: true)
        return $stdout.write(as_json(rows), "\n") if @json
        return redraw(rows) if @watch && Terminal.interactive?($stdout)

        $stdout.write([heading(rows), *table(rows), *("" if @watch), ""].join("\n"))
        problems(rows).each { |problem| Logging.log(:warn, problem) }
      end

      def as_json(rows)
        lags = rows.map { _1[:lag_seconds] }
        report = { app: @app, stream: options[:stream], time: Times.stamp(Time.now),
                   max_lag_seconds: (lags.max if lags.all?), shards: rows }
        JSON.generate(report, ascii_only: true)
      end

      # If the screen is too short for every shard, it shows those furthest behind.
      def redraw(rows)
        height, width = Terminal.size($stdout)
        notes = problems(rows).first(3).map { Logging.printable(_1) }
        shown = rows.max_by([height - notes.size - 4, 1].max) { _1[:lag_seconds] || Float::INFINITY }
        notes << "and #{rows.size - shown.size} more" if shown.size < rows.size
        lines = [heading(rows), *table(shown.sort_by { _1[:shard_id] }), *notes]
        $stdout.write("\e[H", lines.map { "#{_1[0, width - 1]}\e[K\n" }.join, "\e[J")
      end

      def heading(rows)
        counts = [Terminal.count(rows.count { _1[:state] != "finished" }, "shard"),
                  Terminal.count(rows.filter_map { _1[:owner] }.uniq.size, "worker")]
        Logging.printable("#{@app} on #{options[:stream]} at #{Times.stamp(Time.now)}: #{counts.join(", ")}")
      end

      def table(rows)
        full = [*rows.filter_map { _1[:lag_seconds] }, SHORTEST_FULL_BAR].max
        cells = rows.map do |row|
          seconds = row[:lag_seconds] unless row[:state] == "finished"
          bar = seconds ? Terminal.bar(seconds.round / full, BAR_WIDTH) : ""
          [row[:shard_id], lag(row), bar, checkpoint(row), row[:owner] || "(#{row[:state]})"]
        end
        Terminal.table([["SHARD", "LAG", "", "CHECKPOINT", "OWNER"], *cells])
      end
    end
  end
end
