# frozen_string_literal: true

require_relative "command"

module Telekinesis
  module CLI
    # A command that looks at an app's lease table.
    class AppCommand < Command
      SENTINELS = { "TRIM_HORIZON" => "oldest", "LATEST" => "latest", "SHARD_END" => "end", nil => "-" }.freeze

      private

      def flags(parser) = stream_flag(parser)

      # A sequence number has 56 digits, of which the last tell two apart.
      def checkpoint(row)
        return Times.stamp(Time.at(row[:start_time] / 1000)) if row[:start_time]

        SENTINELS.fetch(row[:checkpoint]) { |text| text.size > 20 ? "...#{text[-17..]}" : text }
      end

      def lag(row)
        return "-" if row[:state] == "finished"
        return "<#{Times.span(row[:lag_limit_seconds])}" if row[:lag_limit_seconds]

        row[:lag_seconds] ? Times.span(row[:lag_seconds]) : "?"
      end

      # Each problem once, however many shards have it.
      def problems(rows)
        rows.select { _1[:problem] }.group_by { _1[:problem] }.map do |problem, (first, *others)|
          "#{first[:shard_id]}#{" and #{others.size} more" if others.any?}: #{problem}"
        end
      end
    end
  end
end
