# frozen_string_literal: true

module Telekinesis
  module CLI
    # Text for people.
    module Terminal
      class << self
        def interactive?(io) = io.tty? && ENV.fetch("TERM", nil) != "dumb"

        # Wipes the progress bar that may be on the last line of standard error.
        def fresh_line = interactive?($stderr) ? "\r\e[K" : ""

        # @return [Array(Integer, Integer)] rows and columns
        def size(io)
          require "io/console"
          io.winsize.zip([24, 80]).map { |told, usual| told.zero? ? usual : told }
        end

        # Anything above nothing shows.
        def bar(fraction, width)
          full, empty = Encoding.default_external == Encoding::UTF_8 ? %w[█ ░] : %w[# .]
          (full * (fraction.clamp(0, 1) * width).ceil).ljust(width, empty)
        end

        def number(value) = value.round.to_s.gsub(/\B(?=(\d{3})+\z)/, ",")

        def count(value, noun) = "#{number(value)} #{noun}#{"s" unless value == 1}"

        # @param rows [Array<Array<String>>] which may hold anything
        # @return [Array<String>] lines, in columns
        def table(rows)
          rows = rows.map { |row| row.map { |cell| Logging.printable(cell) } }
          widths = rows.transpose.map { |column| column.map(&:size).max }
          rows.map { |row| row.zip(widths).map { |cell, width| cell.ljust(width) }.join("  ").rstrip }
        end
      end
    end
  end
end
