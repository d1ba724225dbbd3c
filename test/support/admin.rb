# frozen_string_literal: true

require "json"
require "net/http"
require "securerandom"
require_relative "wait"

# Sets up and inspects an emulator's streams and tables. It shares no code with the gem, so it can check the gem.
class Admin
  SERVICES = {
    kinesis: ["Kinesis_20131202", "application/x-amz-json-1.1"],
    dynamodb: ["DynamoDB_20120810", "application/x-amz-json-1.0"]
  }.freeze
  # kinesis-mock limits the rate of the calls that manage streams.
  RATE_LIMITED = /limit exceeded for|created concurrently exceeded/i

  Record = Struct.new(:partition_key, :data, :sequence_number, :shard_id)

  class Error < StandardError; end

  attr_reader :endpoint

  def initialize(endpoint)
    @endpoint = endpoint
  end

  # Any operation, by its name in the service's API. Returns the parsed reply.
  def kinesis(operation, **body) = call(:kinesis, operation, body)
  def dynamodb(operation, **body) = call(:dynamodb, operation, body)

  # Returns the stream's name once it is active.
  def create_stream(name = "stream-#{SecureRandom.hex(6)}", shards: 1)
    change_stream("CreateStream", name, ShardCount: shards)
    name
  end

  def delete_stream(stream)
    kinesis("DeleteStream", StreamName: stream)
    Wait.wait_until("#{stream} to go") { !kinesis("ListStreams", Limit: 10_000)["StreamNames"].include?(stream) }
  end

  def shards(stream) = kinesis("ListShards", StreamName: stream).fetch("Shards")

  # In the order of their hash keys, so that neighbours can be merged.
  def open_shard_ids(stream)
    open_shards = shards(stream).reject { _1.dig("SequenceNumberRange", "EndingSequenceNumber") }
    open_shards.sort_by { hash_keys(_1).first }.map { _1["ShardId"] }
  end

  # Splits in the middle, and returns the ids of the two children.
  def split_shard(stream, shard_id = open_shard_ids(stream).first)
    middle = (hash_keys(shards(stream).find { _1["ShardId"] == shard_id }).sum + 1) / 2
    reshard("SplitShard", stream, ShardToSplit: shard_id, NewStartingHashKey: middle.to_s)
  end

  # Returns the id of the child.
  def merge_shards(stream, left = open_shard_ids(stream)[0], right = open_shard_ids(stream)[1])
    reshard("MergeShards", stream, ShardToMerge: left, AdjacentShardToMerge: right).first
  end

  # Takes [key, data] or [key, data, explicit hash key], and returns the service's entry for each.
  def put_records(stream, records)
    records.each_slice(500).flat_map do |slice|
      entries = slice.map do |key, data, hash_key|
        { PartitionKey: key, Data: [data].pack("m0"), ExplicitHashKey: hash_key&.to_s }.compact
      end
      reply = kinesis("PutRecords", StreamName: stream, Records: entries)
      raise Error, "PutRecords refused some records: #{reply}" if reply["FailedRecordCount"].to_i.positive?

      reply.fetch("Records")
    end
  end

  # Every record as stored (aggregates stay packed), shard by shard, oldest shard first.
  def records(stream) = shards(stream).map { _1["ShardId"] }.sort.flat_map { shard_records(stream, _1) }

  # By shard id, as are the checkpoints of a consumer that has caught up.
  def last_sequence_numbers(stream) = records(stream).to_h { [_1.shard_id, _1.sequence_number] }
  def checkpoints(table) = scan(table).to_h { [_1.dig("leaseKey", "S"), _1.dig("checkpoint", "S")] }

  def shard_records(stream, shard_id)
    iterator = kinesis("GetShardIterator", StreamName: stream, ShardId: shard_id, ShardIteratorType: "TRIM_HORIZON")
               .fetch("ShardIterator")
    records = []
    while iterator
      page, iterator = kinesis("GetRecords", ShardIterator: iterator).values_at("Records", "NextShardIterator")
      break if page.empty?

      page.each { records << Record.new(_1["PartitionKey"], _1["Data"].unpack1("m"), _1["SequenceNumber"], shard_id) }
    end
    records
  end

  # Returns the table's name once it is active.
  def create_table(name = "table-#{SecureRandom.hex(6)}", key: "leaseKey")
    dynamodb("CreateTable", TableName: name, BillingMode: "PAY_PER_REQUEST",
                            KeySchema: [{ AttributeName: key, KeyType: "HASH" }],
                            AttributeDefinitions: [{ AttributeName: key, AttributeType: "S" }])
    Wait.wait_until("#{name} to be active") do
      dynamodb("DescribeTable", TableName: name).dig("Table", "TableStatus") == "ACTIVE"
    end
    name
  end

  # Items are in DynamoDB's own notation: { "leaseKey" => { "S" => "shardId-000000000000" } }.
  def scan(table, after: nil)
    reply = dynamodb("Scan", TableName: table, ConsistentRead: true, **{ ExclusiveStartKey: after }.compact)
    reply.fetch("Items") + (reply["LastEvaluatedKey"] ? scan(table, after: reply["LastEvaluatedKey"]) : [])
  end

  def put_item(table, item) = dynamodb("PutItem", TableName: table, Item: item)
  def delete_item(table, lease_key) = dynamodb("DeleteItem", TableName: table, Key: { leaseKey: { S: lease_key } })

  private

  def hash_keys(shard) = shard.fetch("HashKeyRange").values_at("StartingHashKey", "EndingHashKey").map(&:to_i)

  def reshard(operation, stream, **body)
    before = open_shard_ids(stream)
    change_stream(operation, stream, **body)
    open_shard_ids(stream) - before
  end

  def change_stream(operation, stream, **body)
    kinesis(operation, StreamName: stream, **body)
    Wait.wait_until("#{stream} to be active") do
      kinesis("DescribeStreamSummary", StreamName: stream).dig("StreamDescriptionSummary", "StreamStatus") == "ACTIVE"
    end
  end

  def call(service, operation, body)
    response = Wait.wait_until("#{operation} to pass the rate limit") do
      attempt = Net::HTTP.post(URI("#{endpoint}/"), JSON.generate(body), headers(service, operation))
      attempt unless attempt.code == "400" && attempt.body.match?(RATE_LIMITED)
    end
    raise Error, "#{operation}: #{response.code} #{response.body}" unless response.is_a?(Net::HTTPSuccess)

    response.body.to_s.empty? ? {} : JSON.parse(response.body)
  end

  # The emulators read the region from the signature, and do not verify it.
  def headers(service, operation)
    prefix, content_type = SERVICES.fetch(service)
    date = Time.now.utc.strftime("%Y%m%dT%H%M%SZ")
    scope = "AKIAFAKEFAKEFAKEFAKE/#{date[0, 8]}/us-east-1/#{service}/aws4_request"
    { "Content-Type" => content_type, "X-Amz-Target" => "#{prefix}.#{operation}", "X-Amz-Date" => date,
      "Authorization" => "AWS4-HMAC-SHA256 Credential=#{scope}, SignedHeaders=host, Signature=0" }
  end
end
