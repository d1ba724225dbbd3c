# frozen_string_literal: true

module Telekinesis
  # Where the gem, its Rust core and the AWS SDK log. By default that is `Rails.logger` if there is one, from the
  # level of info up. Otherwise warnings and errors go to `$stderr`.
  module Logging
    # In the order of Logger's severity numbers.
    SEVERITIES = %i[debug info warn error].freeze

    # Control characters, line and paragraph separators, and the marks that reverse the text after them.
    UNPRINTABLE = /[[:cntrl:]\u2028-\u202e\u2066-\u2069]/
    private_constant :UNPRINTABLE

    # The default logger. Ruby's own is no longer a default gem.
    module Stderr
      def self.debug? = false
      def self.info? = false
      def self.warn? = true
      def self.error? = true
      def self.warn(line) = $stderr.write("WARN #{line}\n")
      def self.error(line) = $stderr.write("ERROR #{line}\n")
    end
    private_constant :Stderr

    @logger = :default

    class << self
      # Sends all logging to the logger, at its level.
      #
      # @param logger [Logger] or any object with its interface
      def capture(logger)
        missing = SEVERITIES.flat_map { |name| [name, :"#{name}?"] }.reject { |name| logger.respond_to?(name) }
        raise ArgumentError, "a logger must answer #{missing.join(", ")}" unless missing.empty?

        use(logger)
      end
      alias capture_java_logging capture

      # Turns all logging off.
      def disable = use(nil)
      alias disable_java_logging disable

      # Goes back to the default.
      def reset = use(:default)

      # Never raises: a broken logger must not stop a producer or a consumer.
      #
      # @api private
      def log(severity, message, backtrace: nil)
        logger = logger_for(severity)
        return unless logger

        lines = ["telekinesis: #{message}", *backtrace].map { |line| printable(line) }
        logger.public_send(severity, lines.join("\n\tfrom "))
      rescue StandardError, ScriptError
        nil
      end

      # Tells the Rust side which lines are worth building.
      #
      # @api private
      def publish_level
        Native.log_threshold = SEVERITIES.index { |severity| logger_for(severity) } || SEVERITIES.size
      rescue StandardError, ScriptError
        nil
      end

      # Escapes what could forge a log line or steer a terminal.
      #
      # @api private
      def printable(text)
        text.dup.force_encoding(Encoding::UTF_8).scrub.gsub(UNPRINTABLE) { |character| character.dump[1..-2] }
      end

      private

      # The logger, if it wants such lines. Rails logs at debug in development, where the AWS SDK would drown it.
      def logger_for(severity)
        logger = @logger
        logger = severity == :debug ? nil : RailsApp.logger || Stderr if logger.equal?(:default)
        logger if logger&.public_send(:"#{severity}?")
      end

      def use(logger)
        Reporter.flush
        @logger = logger
        publish_level
        nil
      end
    end
  end
end
