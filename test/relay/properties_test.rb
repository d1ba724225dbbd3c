# frozen_string_literal: true

require_relative "relay_helper"

class PropertiesTest < Minitest::Test
  include MultilangHelper
  parallelize_me!

  def test_files_as_people_save_them
    put([%w[key data]])
    clean = File.read(properties_file(executableName: scripted, applicationName: "APP"))
    {
      windows: "\uFEFF#{clean.gsub("\n", " \r\n\r\n")}".strip,
      utf16: "\uFEFF#{clean}".encode("UTF-16LE"),
      java: "! caf\xE9\n#{clean.gsub(" = ", ": \\\n    ").gsub("://", "\\u003a//")}workerId =\n"
    }.each_with_index do |(name, text), index|
      app = unique_name(name).encode(text.encoding)
      process = multilang(write_file("#{name}.properties", text.b.sub("APP".encode(text.encoding).b, app.b)))
      wait_until { delivered.size > index || !process.running? }
      stop_cleanly(process)
    end

    assert_equal %w[data data data], delivered
  end

  def test_keys_are_honoured_and_the_rest_get_one_warning
    put([%w[key old]])
    sleep 1.01 - (Time.now.to_f % 1)
    start = Time.now.to_i
    put([%w[key 1], %w[key 2], %w[key 3]])
    write_file("processor", "#!/bin/sh\nexec #{scripted}\n").then { File.chmod(0o755, _1) }
    process = multilang(properties_file(executableName: "processor", applicationName: "other", tableName: app,
                                        workerId: "007", maxRecords: 2, initialPositionInStreamExtended: start,
                                        maxActiveThreads: 0, metricsLevel: "NONE", maxLeaseRenewalThreads: 3,
                                        AwsCredentialsProviderCloudWatch: "Any"))
    wait_until { delivered.include?("3") }

    assert_equal [%w[1 2 3], 2], [delivered, heard("processRecords").first["records"].size]
    assert_equal "007", leases.dig(SHARD, "leaseOwner", "S")
    assert_equal [["metricsLevel, maxLeaseRenewalThreads, AwsCredentialsProviderCloudWatch"]],
                 process.stderr.scan(/no effect here: (.*)/)
  end

  def test_a_processors_own_keys_are_not_taken_for_ours
    number, = put([%w[key data]])
    own = { app: "theirs", application: "theirs", table_name: "theirs", stream: "theirs", profile: "theirs",
            endpoint: "theirs", autoCheckpoint: "theirs" }
    process = host("checkpoint if data.any?", **own)
    wait_until { checkpoint == number || !process.running? }

    assert_equal [[own.keys.join(", ")]], process.stderr.scan(/no effect here: (.*)/), process.stderr
    assert_equal number, checkpoint
  end

  def test_a_processor_of_the_first_kcl_polls_by_default
    assert_equal "GetRecords", first_read(idleTimeBetweenReadsInMillis: nil, processingLanguage: "crystal").operation
  end

  def test_fan_out_is_the_default_unless_a_key_is_about_polling
    arn = "arn:aws:kinesis:us-east-1:000000000000:stream/s/consumer/c:1"
    quiet = { idleTimeBetweenReadsInMillis: nil }

    assert_equal "GetRecords", first_read(**quiet, maxRecords: 5).operation
    assert_equal "GetRecords", first_read(**quiet, retrievalMode: "polling").operation
    assert_equal "mine", first_read(**quiet, applicationName: "mine", tableName: unique_name).body["ConsumerName"]
    assert_equal "ours", first_read(retrievalMode: "FANOUT", "fanoutConfig.consumerName": "ours").body["ConsumerName"]
    assert_equal arn, first_read(**quiet, "fanoutConfig.consumerArn": arn).body["ConsumerARN"]
  end

  def test_the_table_may_be_in_another_region
    tables = fault_server(dynalite)
    read = first_read(regionName: "us-east-1", dynamoDBRegionName: "eu-west-1", dynamoDBEndpoint: tables.endpoint)

    assert_includes read.headers["authorization"], "/us-east-1/kinesis/"
    assert_includes tables.requests.first.headers["authorization"], "/eu-west-1/dynamodb/"
  end

  def test_the_table_does_not_follow_the_region_of_the_kinesis_client
    { { regionName: "eu-west-1" } => "eu-west-1", {} => "eu-west-2" }.each do |keys, region|
      tables = fault_server(dynalite)
      read = first_read("kinesisClient.region": "us-east-1", dynamoDBEndpoint: tables.endpoint, **keys,
                        env: { "AWS_REGION" => "eu-west-2" })

      assert_includes read.headers["authorization"], "/us-east-1/kinesis/"
      assert_includes tables.requests.first.headers["authorization"], "/#{region}/dynamodb/"
    end
    file = properties_file(executableName: "true", "kinesisClient.region": "us-east-1")
    assert_refused cli("multilang", file, env: { "AWS_REGION" => "" }), /set dynamoDbClient.region too/
  end

  def test_the_named_provider_is_the_one_that_signs
    keys = write_file("credentials", %w[default staging].map { <<~PROFILE }.join)
      [#{_1}]
      aws_access_key_id = #{_1.upcase}
      aws_secret_access_key = fake
    PROFILE
    agent = fault_server do |request|
      request.reply(AccessKeyId: "CONTAINER", SecretAccessKey: "fake", Token: "t", Expiration: "2100-01-01T00:00:00Z")
    end
    env = { "AWS_SHARED_CREDENTIALS_FILE" => keys, "AWS_CONTAINER_CREDENTIALS_FULL_URI" => agent.endpoint }
    {
      "EnvironmentVariableCredentialsProvider" => ENV.fetch("AWS_ACCESS_KEY_ID"),
      "ProfileCredentialsProvider" => "DEFAULT",
      "com.amazonaws.auth.profile.ProfileCredentialsProvider|staging" => "STAGING",
      "ContainerCredentialsProvider" => "CONTAINER"
    }.each do |provider, key|
      assert_includes first_read(env:, AwsCredentialsProvider: provider).headers["authorization"], "=#{key}/"
    end
  end

  def test_a_provider_that_has_nothing_is_not_replaced_by_the_keys_in_the_environment
    %w[ProfileCredentialsProvider WebIdentityTokenFileCredentialsProvider].each do |provider|
      process = host(AwsCredentialsProvider: provider)

      refute_predicate process, :success?
      assert_match(/no AWS credentials were found/, process.stderr)
    end
  end

  def test_what_cannot_be_honoured_is_refused_by_its_key
    role = "StsAssumeRoleCredentialsProvider|arn:aws:iam::000000000000:role/r|session"
    {
      { AWSCredentialsProvider: "com.example.Vault|secret" } => /com.example.Vault cannot be honoured/,
      { AwsCredentialsProvider: "#{role}|externalId=secret" } => /StsAssumeRoleCredentialsProvider cannot be/,
      { AwsCredentialsProviderDynamoDB: "ProfileCredentialsProvider" } => /ProviderDynamoDB cannot be honoured/,
      { "kinesisClient.credentialsProvider.class": "secret" } => /credentialsProvider.class cannot be honoured/,
      { maxRecords: "many" } => /maxRecords must be an Integer from 1 to 10000, not "many"/,
      { retrievalMode: "PUSH" } => /retrievalMode must be "FANOUT" or/,
      { applicationName: nil } => /applicationName is missing/,
      { executableName: nil } => /executableName is required/,
      { executableName: "no-such-processor" } => /"no-such-processor" is not an executable file/,
      { workerId: '\u12' } => /\\uxxxx.*\d/
    }.each do |keys, message|
      process = cli("multilang", properties_file(executableName: "true", **keys))
      assert_refused process, message
      refute_includes process.stderr, "secret"
    end
    assert_refused cli("multilang", File.join(scratch, "none")), /none: No such file/
    assert_refused cli("multilang", write_file("huge", "#" * 2_000_000)), /over 1 MiB/
  end

  private

  # The first request that reads a shard, or prepares to.
  def first_read(env: {}, **keys)
    @app = nil
    reading = /GetRecords|Consumer|Subscribe/
    server = fault_server(kinesis) { _1.hang if _1.operation.match?(reading) }
    process = multilang(properties_file(executableName: scripted, kinesisEndpoint: server.endpoint, **keys), env:)
    wait_until do
      assert_predicate process, :running?, process.output
      server.requests.find { _1.operation.match?(reading) }
    end
  ensure
    process&.stop
  end
end
