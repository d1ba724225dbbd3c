# frozen_string_literal: true

require_relative "properties"
require_relative "worker_command"

module Telekinesis
  module CLI
    # `telekinesis multilang`
    class Multilang < WorkerCommand
      SUMMARY = "Run a processor in any language, in place of Amazon's MultiLangDaemon"
      USAGE = "multilang FILE.properties [options]"
      DESCRIPTION = <<~TEXT.freeze
        Runs the file's executableName once for each shard, and speaks the MultiLangDaemon's protocol to it.
        A processor for Amazon's Python, Node.js or Ruby library runs as it is, on the lease table that it has.
        Flags take precedence over the file.

        #{SIGNALS_HELP}

        #{Times::HELP}
      TEXT
      EXAMPLES = <<~TEXT
        telekinesis multilang app.properties
        telekinesis multilang app.properties --metrics-port 9394
        telekinesis multilang old-app.properties --protocol 1
      TEXT
      # A child takes no thread, so all may work at once.
      CONCURRENCY = 1 << 20

      def call(file)
        properties = Properties.new(file)
        dialect = dialect(properties)
        settings = JSON.generate({ **command(properties, File.dirname(file)), dialect:, timeout: timeout(properties) })
        threads = properties.value("maxActiveThreads", Properties::INTEGER)
        # KCL 1 had no fan-out, so its applications are neither permitted it nor expecting its bill.
        given = properties.options(options, fan_out: dialect == "2")
        refuse_options(given, :dead_letter)
        work({ concurrency: threads&.positive? ? threads : CONCURRENCY, **given }) do
          Native::Relay.multilang_host(settings)
        end
      end

      private

      def flags(parser)
        parser.on("--protocol VERSION", %w[1 2 crystal], "2 (the default) is that of KCL 2 and 3. 1 is for libraries",
                  "made for KCL 1, and crystal for aws-kcl.cr") { @dialect = _1 }
        super
      end

      def command(properties, directory)
        # Like the daemon, it splits at spaces and uses no shell.
        name, *arguments = properties.value("executableName", Options.string(default: :required)).split
        program = find_program(name, directory) ||
                  properties.refuse("executableName #{name.inspect} is not an executable file, on PATH or beside it")
        { program:, arguments: }
      end

      def dialect(properties)
        is_crystal = properties.value("processingLanguage", Options.string)&.match?(/\Acrystal/i)
        @dialect || (is_crystal ? "crystal" : "2")
      end

      def timeout(properties) = properties.value("timeoutInSeconds", Options.integer(1..(2**31)))

      # Amazon's launchers put the processor's directory on PATH, and it is usually that of the file.
      def find_program(name, directory)
        return if name.nil? || name.include?("\0")

        directories = name.include?("/") ? ["."] : ENV.fetch("PATH", "").split(File::PATH_SEPARATOR)
        paths = [*directories, directory].map { |candidate| File.absolute_path(name, candidate) }
        paths.find { |path| File.file?(path) && File.executable?(path) }
      end
    end
  end
end
