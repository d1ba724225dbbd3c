# frozen_string_literal: true

require_relative "command"
require_relative "upload"

module Telekinesis
  module CLI
    # `telekinesis put`
    class Put < Command
      SUMMARY = "Send each line of a file, or of standard input, as a record"
      USAGE = "put STREAM [FILE] [options]"
      DESCRIPTION = <<~TEXT
        Sends each line that is not blank as a record, with a random partition key unless told
        otherwise. A line that cannot be sent is named, the others are sent, and the exit status is 1.
      TEXT
      EXAMPLES = <<~TEXT
        echo hello | telekinesis put events
        telekinesis put events clicks.jsonl --key-field user.id
        telekinesis tail events --json --no-follow | telekinesis put copy --format json
      TEXT

      def initialize
        super
        @reading = { json: false }
        @sending = {}
      end

      def call(stream, file = "-")
        check_keys
        options[:stream] = stream
        connection = connect
        input = file == "-" ? $stdin.binmode : open_file(file)
        CLI.say("Type a record on each line, and Ctrl-D to end.") if input.tty?
        native = Native::Upload.start(connection, JSON.generate(@reading), Producer::Settings.for_upload(@sending))
        Upload.new(native, input, stream).run
      end

      private

      def flags(parser)
        parser.on("-k", "--key KEY", "The partition key of every record") { @reading[:key] = _1 }
        parser.on("--key-field FIELD", "Take each key from this field of a JSON line") { @reading[:key_field] = _1 }
        parser.on("--format FORMAT", %w[lines json], "lines (the default), or json from `tail --json`") do |name|
          @reading[:json] = name == "json"
        end
        parser.on("--ordered", "Keep each key's order, even through retries") { @sending[:ordered] = true }
        parser.on("--aggregate", "Pack records in the KPL format") { @sending[:aggregate] = true }
      end

      def check_keys
        key, field = @reading.values_at(:key, :key_field)
        raise UsageError, "give --key or --key-field, not both" if key && field
        raise UsageError, "--key takes 1 to 256 characters" if key && !key.size.between?(1, 256)
      end

      def open_file(path)
        raise Errno::EISDIR if File.directory?(path)

        File.open(path, "rb")
      rescue SystemCallError => e
        raise Error, "Could not read #{path}: #{e.class.new.message}."
      end
    end
  end
end
