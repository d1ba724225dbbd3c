# frozen_string_literal: true

module Telekinesis
  module CLI
    # Times and lengths of time, as people type and read them.
    module Times
      HELP = "TIME is ISO 8601 (2026-05-17T09:30, in UTC unless it says otherwise) or an age (90s, 15m, 24h, 7d)."
      UNITS = { "d" => 86_400, "h" => 3600, "m" => 60, "s" => 1 }.freeze
      AGE_PART = /(\d{1,12}(?:\.\d{1,9})?)([dhms])/
      ISO_8601 = /\A\d{4}-?\d\d-?\d\d(T\d\d:?\d\d(:?\d\d([.,]\d{1,9})?)?(Z|[+-]([01]\d|2[0-3])(:?[0-5]\d)?)?)?\z/i
      POSITIONS = { "oldest" => "TRIM_HORIZON", "latest" => "LATEST" }.freeze

      class << self
        # @return [String, Time] as `initial_position_in_stream:` takes it
        def position(flag, text)
          POSITIONS.fetch(text.downcase) { time(flag, text, others: "oldest, latest, ") }
        end

        def time(flag, text, others: "")
          time = age(text) || iso8601(text.sub(" ", "T"))
          return [time, Time.at(0)].max if time

          raise UsageError, "#{flag} takes #{others}a time such as 2026-05-17T09:30 or an age such as 24h, " \
                            "not #{text.inspect}"
        end

        def millis(time) = (time.to_r * 1000).floor

        # A position as the Rust side takes it.
        def native(position) = position.is_a?(Time) ? { AT_TIMESTAMP: millis(position) } : position

        def stamp(time) = time.getutc.strftime("%FT%TZ")

        # The two largest units, such as "3h 20m".
        def span(seconds)
          rest = seconds.round
          counts = UNITS.map { |unit, size| [rest / size, unit].tap { rest %= size } }
          parts = counts.drop_while { |count, _| count.zero? }.first(2).reject { |count, _| count.zero? }
          parts.empty? ? "0s" : parts.map(&:join).join(" ")
        end

        private

        def age(text)
          return unless text.match?(/\A#{AGE_PART}{1,4}\z/o)

          Time.now - text.scan(AGE_PART).sum { |count, unit| count.to_r * UNITS.fetch(unit) }
        end

        # Unlike Time, DateTime assumes UTC and refuses the 30th of February.
        def iso8601(text)
          require "date"
          DateTime.iso8601(text).to_time if text.match?(ISO_8601)
        rescue Date::Error
          nil
        end
      end
    end
  end
end
