# frozen_string_literal: true

require_relative "../cli/cli_helper"

# A stream, an app, and ways to look at what a worker has made of them.
module RelayHelper
  include CliHelper

  SHARD = "shardId-000000000000"

  def kinesis = @kinesis ||= kinesalite
  def stream = @stream ||= kinesis.create_stream
  def app = @app ||= unique_name("app")

  # Returns the sequence numbers.
  def put(pairs) = kinesis.put_records(stream, pairs).map { _1["SequenceNumber"] }

  def leases
    dynalite.scan(app).to_h { [_1.dig("leaseKey", "S"), _1] }
  rescue Admin::Error
    {}
  end

  def checkpoint(shard = SHARD) = leases.dig(shard, "checkpoint", "S")
  def wait_for_checkpoint(expected) = wait_until("the checkpoint #{expected}") { checkpoint == expected }

  # As a Java worker would.
  def steal_lease
    dynalite.dynamodb("UpdateItem", TableName: app, Key: { leaseKey: { S: SHARD } },
                                    UpdateExpression: "SET leaseOwner = :other ADD leaseCounter :one",
                                    ExpressionAttributeValues: { ":other": { S: "other" }, ":one": { N: "1" } })
  end

  def stop_cleanly(process)
    process.signal(:TERM)
    assert_predicate process, :success?, process.output
  end

  # Returns the file's path. A nil leaves a key out.
  def properties_file(**overrides)
    keys = { streamName: stream, applicationName: app, initialPositionInStream: "TRIM_HORIZON",
             kinesisEndpoint: kinesis.endpoint, dynamoDBEndpoint: dynalite.endpoint,
             idleTimeBetweenReadsInMillis: 200, taskBackoffTimeMillis: 20, **overrides }
    write_file("#{unique_name}.properties", keys.compact.map { |key, value| "#{key} = #{value}\n" }.join)
  end

  # The whole lines of a file that may be growing.
  def json_lines(path)
    lines = File.exist?(path) ? File.readlines(path, encoding: Encoding::UTF_8) : []
    lines.select { _1.end_with?("\n") }.map { JSON.parse(_1) }
  end
end

# Runs `telekinesis forward`.
module ForwardHelper
  include RelayHelper

  # A server that answers 200 unless the block answers.
  def endpoint
    fault_server do |request|
      yield request if block_given?
      request.reply("") unless request.answered?
    end
  end

  def forward(server, *flags, **options)
    url = server.respond_to?(:endpoint) ? server.endpoint : server
    spawn_cli("forward", "--stream", stream, "--app", app, "--from", "oldest", "-u", url, *endpoints(kinesis),
              "-o", "idle_time_between_reads_in_millis=200", *flags, **options)
  end

  def bodies(server) = server.requests.map(&:raw_body)
  def attempt(request) = Integer(request.headers.fetch("kinesis-attempt"))
  def unpack(request) = JSON.parse(request.raw_body).map { _1["data"].unpack1("m0") }
end

# Runs `telekinesis multilang`.
module MultilangHelper
  include RelayHelper

  CHILDREN = File.expand_path("children", __dir__)

  def journal_path = File.join(scratch, "journal")
  def journal = json_lines(journal_path)
  def heard(action) = journal.select { _1["action"] == action }
  def delivered = heard("processRecords").flat_map { _1["records"] }.map { _1["data"].unpack1("m0") }

  def multilang(file, *flags, env: {}) = spawn_cli("multilang", file, *flags, env: { "JOURNAL" => journal_path, **env })

  # The command for children/scripted.rb, with +script+ run for each action.
  def scripted(script = "")
    "#{RbConfig.ruby} --disable-gems #{CHILDREN}/scripted.rb #{write_file("#{unique_name}.rb", script)}"
  end

  def host(script = "", *flags, **keys) = multilang(properties_file(executableName: scripted(script), **keys), *flags)

  # A zombie counts as gone: in a container, nobody may reap it.
  def gone?(pid) = !IO.popen(["ps", "-o", "stat=", "-p", pid.to_s], &:read).match?(/\A\s*[^Z\s]/)
end
