# frozen_string_literal: true

require_relative "../../test/support/emulator"
require_relative "peers"

module CostBench
  # A program under test, and how to start it. Times are in seconds.
  class Client
    SOURCES = File.join(__dir__, "clients")

    attr_reader :name, :warm_up, :window, :tables, :needs

    # +tables+ names the emulator for its leases: KCL 3 and its port need an index that dynalite cannot add.
    # +needs+ are further settings for the server.
    def initialize(name, warm_up:, window:, tables: :dynalite, **needs, &start)
      @name = name
      @warm_up = warm_up
      @window = window
      @tables = tables
      @needs = needs
      @start = start
    end

    def start(workload) = @start.call(workload, { "WORKLOAD" => JSON.generate(workload), **workload[:env] })

    class << self
      def ruby(file, env) = Subprocess.new(RbConfig.ruby, "-I", Subprocess::LIB, File.join(SOURCES, file), env:)

      def java(name, jars, env)
        classes = File.join(HOME, "classes")
        sources = [name, "Workload"].map { File.join(SOURCES, "#{_1}.java") }
        unless FileUtils.uptodate?(File.join(classes, "#{name}.class"), sources)
          system("javac", "-proc:none", "-cp", jars, "-d", classes, *sources, exception: true)
        end
        Subprocess.new("java", "-cp", "#{classes}:#{jars}", name, env:)
      end
    end

    ALL = {
      telekinesis: new("telekinesis", warm_up: 1, window: 2) { |_, env| ruby("telekinesis.rb", env) },
      sdk: new("Ruby SDK", warm_up: 0.5, window: 2) { |_, env| ruby("sdk.rb", env) },
      kpl: new("KPL", warm_up: 12, window: 5) { |_, env| java("KplProducer", "#{Peers::KPL_JARS}/*", env) },
      kcl_rs: new("kcl-rs", warm_up: 2, window: 5, tables: :moto) do |_, env|
        Subprocess.new(Peers::PYTHON, File.join(SOURCES, "kcl_rs_consumer.py"), env:)
      end,
      java_kcl: new("Java KCL", warm_up: 20, window: 6, tables: :moto) do |_, env|
        java("KclConsumer", JavaKcl::V3.classpath, env)
      end,
      multilang: new("Java KCL to Ruby", warm_up: 15, window: 6, tables: :moto, http2: true) do |workload, env|
        JavaKcl::V3.start(executable: "#{RbConfig.ruby} #{SOURCES}/multilang_child.rb", stream: "bench", env:,
                          app: workload[:app], kinesis: workload[:endpoint], dynamodb: workload[:dynamodb],
                          idleTimeBetweenReadsInMillis: 200, **JavaKcl::QUICK)
      end
    }.freeze
  end
end
