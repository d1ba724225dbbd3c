# frozen_string_literal: true

require "fileutils"
require "socket"
require "tempfile"
require_relative "fake_aws"
require_relative "subprocess"

# Amazon's Java KCL, run as its MultiLangDaemon against emulators. It needs Java, Maven and script/loopback-only.
#
#   daemon = JavaKcl::V3.start(executable: "ruby processor.rb", stream:, app:,
#                              kinesis: Emulator.kinesis_mock.endpoint, dynamodb: Emulator.moto.endpoint)
#
# 2.x runs on dynalite too. 3.x adds an index to the lease table, which takes moto.
class JavaKcl
  HOME = File.expand_path("../../tmp/java-kcl", __dir__)
  POM = File.expand_path("java_kcl/pom.xml", __dir__)
  DAEMON = "software.amazon.kinesis.multilang.MultiLangDaemon"

  # Shortens the KCL's timers, without which the first record can take 106 s. Pass as +**JavaKcl::QUICK+.
  QUICK = { failoverTimeMillis: 3000, shardSyncIntervalMillis: 1000, parentShardPollIntervalMillis: 1000 }.freeze

  attr_reader :version

  def initialize(version, **properties)
    @version = version
    @properties = properties
  end

  V2 = new("2.5.4", AWSCredentialsProvider: "DefaultAWSCredentialsProviderChain")
  # Its worker metrics would probe the instance metadata address.
  V3 = new("3.1.3", AwsCredentialsProvider: "DefaultCredentialsProvider", disableWorkerMetrics: true,
                    workerMetricsReporterFreqInMillis: 2000)

  def jars = File.join(HOME, version)
  def classpath = File.join(jars, "*")

  # Copies the jars from Maven Central, unless they are here already.
  def fetch
    return if File.directory?(jars)

    system("mvn", "--quiet", "--batch-mode", "--strict-checksums", "--file", POM, "dependency:copy-dependencies",
           "-Dkcl.version=#{version}", "-DoutputDirectory=#{jars}.partial", exception: true)
    FileUtils.mv("#{jars}.partial", jars)
  end

  # Returns the Subprocess. +executable+ is split at spaces; other keywords are the daemon's properties.
  def start(executable:, stream:, app:, kinesis:, dynamodb:, env: {}, **overrides)
    raise "The Java KCL runs only under script/loopback-only" unless loopback_only?
    raise "The jars of KCL #{version} are missing; `rake java:fetch` copies them" unless File.directory?(jars)

    properties = {
      executableName: executable, streamName: stream, applicationName: app, regionName: ENV.fetch("AWS_REGION"),
      kinesisEndpoint: kinesis, dynamoDBEndpoint: dynamodb, retrievalMode: "POLLING",
      "cloudWatchClient.endpointOverride": FakeAws::CLOSED_ENDPOINT, metricsLevel: "NONE",
      initialPositionInStream: "TRIM_HORIZON", **@properties, **overrides
    }
    Subprocess.new("java", "-Daws.cborEnabled=false", "-cp", classpath, DAEMON,
                   "--properties-file", write(properties), env:)
  end

  private

  def loopback_only? = Socket.ip_address_list.all? { _1.ipv4_loopback? || _1.ipv6_loopback? }

  def write(properties)
    file = Tempfile.new(%w[kcl .properties])
    (@files ||= []) << file # A Tempfile that nothing refers to is deleted.
    properties.each { |name, value| file.puts "#{name} = #{value}" }
    file.close
    file.path
  end
end
