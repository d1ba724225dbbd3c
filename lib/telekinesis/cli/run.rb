# frozen_string_literal: true

require_relative "worker_command"

module Telekinesis
  module CLI
    # `telekinesis run`
    class Run < WorkerCommand
      SUMMARY = "Run a Ruby processor as a consumer"
      USAGE = "run PROCESSOR_CLASS --stream STREAM --app APP [options]"
      DESCRIPTION = <<~TEXT.freeze
        Gives each shard's records to a new PROCESSOR_CLASS, and shares the shards with the app's other
        workers. In the root of a Rails app, it boots the app first.

        #{SIGNALS_HELP}

        #{Times::HELP}
      TEXT
      EXAMPLES = <<~TEXT
        telekinesis run Indexer -r indexer.rb --stream events --app search
        telekinesis run Indexer --stream events --app search --from oldest -o auto_checkpoint=true
        telekinesis run Indexer --stream events --app search --processes 4 --metrics-port 9394
      TEXT
      RAILS_FILES = %w[config/application.rb config/environment.rb].freeze

      def initialize
        super
        @files = []
      end

      def call(processor_class)
        # Before a boot, which can be slow.
        checking { %i[stream app].each { Options.value(_1, options[_1], Options.string(default: :required)) } }
        load_file(RAILS_FILES.last) if rails?
        @files.each { |file| load_file(file) }
        processor = find_processor(processor_class)
        options[:dead_letter] &&= find_constant(options[:dead_letter].to_s)
        work { -> { processor.new } }
      end

      private

      def flags(parser)
        parser.on("-r", "--require FILE", "Load a file or a library first; may be repeated") { @files << _1 }
        super
      end

      def rails? = RAILS_FILES.all? { |file| File.file?(file) }

      # A Rails app has a logger of its own.
      def configure_logging
        return super if @log_level || !rails?

        CLI.say("Logging to Rails.logger. `--log-level info` logs here instead.") if $stderr.tty?
      end

      def load_file(name)
        path = [name, "#{name}.rb"].find { |candidate| File.file?(candidate) }
        require path ? File.expand_path(path) : name
      rescue StandardError, ScriptError => e
        raise Error, "Could not load #{name}: #{explain(e)}"
      end

      def explain(error)
        frames = error.backtrace.take_while { |frame| !frame.start_with?(__FILE__) }
        place = frames.find { |frame| !frame.start_with?("<internal:", RbConfig::CONFIG["rubylibdir"]) }
        "#{error.message[/.*/]} (#{[error.class, place&.[](/.*?:\d+/)].compact.join(" at ")})"
      end

      def find_processor(name)
        processor = find_constant(name)
        unless processor.is_a?(Class) && processor.public_method_defined?(:process_records)
          raise Error, "#{name} is not a processor: a class whose instances answer process_records."
        end
        if processor.instance_method(:initialize).parameters.any? { |kind, _| %i[req keyreq].include?(kind) }
          raise Error, "#{name}.new must take no arguments."
        end

        processor
      end

      def find_constant(name)
        Object.const_get(name)
      rescue StandardError, ScriptError => e
        is_missing = e.instance_of?(NameError) && [name, *name.split("::")].include?(e.name.to_s)
        raise Error, "Could not load #{name}: #{explain(e)}" unless is_missing

        raise Error, "There is no class #{name}. Load its file with -r FILE, or run this in the root of its Rails app."
      end
    end
  end
end
