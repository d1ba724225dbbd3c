# frozen_string_literal: true

module Telekinesis
  module CLI
    # The logger of the commands. It writes to standard error.
    class Log
      # @param stamped [Boolean] whether lines carry the time and the process, as those of a service should
      # @param file [IO, nil] to write to instead
      def initialize(level, stamped: false, file: nil)
        @file = file
        @threshold = Logging::SEVERITIES.index(level)
        @stamped = stamped
      end

      Logging::SEVERITIES.each_with_index do |severity, rank|
        define_method(:"#{severity}?") { rank >= @threshold }
        define_method(severity) { |line| (@file || $stderr).write("#{prefix(severity)}#{line}\n") }
      end

      private

      def prefix(severity)
        return Terminal.fresh_line unless @stamped

        "#{Time.now.utc.strftime("%FT%T.%LZ")} #{Process.pid} #{severity.upcase} "
      end
    end
  end
end
