# frozen_string_literal: true

require_relative "producer_case"
require "digest"
require "open3"

# What `aggregate: true` writes is read back with AWS's own aws-kinesis-agg.
class AggregationTest < ProducerCase
  UNPACK = <<~PYTHON
    import json, sys
    from aws_kinesis_agg.deaggregator import deaggregate_records
    fields = {"kinesisSchemaVersion": "1.0", "sequenceNumber": "1", "approximateArrivalTimestamp": 0}
    unpack = lambda key, data: deaggregate_records({"kinesis": {**fields, "partitionKey": key, "data": data}})
    text = lambda data: data if isinstance(data, str) else data.decode()
    pair = lambda member: [member["kinesis"]["partitionKey"], text(member["kinesis"]["data"])]
    json.dump([[pair(member) for member in unpack(*record)] for record in json.load(sys.stdin)], sys.stdout)
  PYTHON

  def test_both_producers_write_what_aws_kinesis_agg_reads
    pairs = [*numbered(3000, keys: 100), ["日本語", ""], ["binary", Random.bytes(999)], ["large", "x" * 60_000]]
    %i[sync_producer async_producer].each do |kind|
      stream = kinesalite.create_stream(shards: 4)
      producer = send(kind, kinesalite, stream:, aggregate: true, send_size: 100)
      producer.put_all(pairs)
      producer.flush if kind == :async_producer

      assert_equal pairs.group_by(&:first), read_as_java_does(kinesalite, stream).group_by(&:first)
      assert_operator kinesalite.records(stream).size, :<, pairs.size
    end
  end

  def test_nothing_is_lost_when_shards_change_under_an_aggregate_in_flight
    stream = kinesis_mock.create_stream(shards: 1)
    changes = Queue.new
    server = fault_server(kinesis_mock) { kinesis_mock.send(changes.pop, stream) if _1.put? && !changes.empty? }
    producer = async_producer(server, stream:, aggregate: true)
    pairs = numbered(300, keys: 50)
    pairs.each_slice(100).zip([:split_shard, :merge_shards, nil]) do |some, change|
      changes << change if change
      assert producer.put_all(some) && producer.flush
    end

    assert_same_pairs pairs, read_as_java_does(kinesis_mock, stream).uniq
    assert_operator server.requests.size, :<, 40
  end

  def test_without_permission_to_list_shards_records_go_singly_with_one_warning
    stream = kinesalite.create_stream
    server = fault_server(kinesalite) { _1.fail_with("AccessDeniedException") if _1.operation == "ListShards" }
    producer = async_producer(server, stream:, aggregate: true)
    numbered(30).each_slice(10) { assert producer.put_all(_1) && producer.flush }
    wait_until { log.include?("ListShards") }

    assert_same_pairs numbered(30), server.accepted
    assert_equal 1, log.scan(/singly: aggregation needs kinesis:ListShards/).size
  end

  def test_an_auto_stream_gets_no_aggregate
    stream = kinesalite.create_stream
    server = fault_server(kinesalite) do |request|
      next unless request.operation == "DescribeStreamSummary"

      request.forward { _1["StreamDescriptionSummary"]["RecordDistributionStrategy"] = "AUTO" }
    end

    assert_empty sync_producer(server, stream:, aggregate: true).put_all(numbered(30))
    assert_same_pairs numbered(30), server.accepted
  end

  def test_a_stream_of_2500_shards_is_mapped_though_a_page_token_expires
    server = large_stream(shards: 2500, known_to: kinesalite.create_stream)
    producer = async_producer(server, aggregate: true)
    packed_in_last_shard = lambda do |request|
      request.entries.any? { _1.explicit_hash_key && shard_of(_1, 2500) == 2499 }
    end
    key = (0..).lazy.map(&:to_s).find { shard_of(FaultServer::Request::Entry.new(_1), 2500) == 2499 }
    wait_until do
      assert producer.put_all([[key, "one"], [key, "two"]]) && producer.flush
      server.requests("PutRecords").any?(&packed_in_last_shard)
    end

    assert_equal [0, 0], producer.stats.values_at(:failed, :buffered)
  end

  private

  def hash_of(key) = Digest::MD5.hexdigest(key).to_i(16)
  def shard_of(entry, shards) = ((entry.explicit_hash_key&.to_i || hash_of(entry.key)) * shards) >> 128

  # The Java KCL drops an aggregate that has any member outside the shard.
  def read_as_java_does(emulator, stream)
    ranges = emulator.shards(stream).to_h do |shard|
      [shard["ShardId"], Range.new(*shard["HashKeyRange"].values_at("StartingHashKey", "EndingHashKey").map(&:to_i))]
    end
    records = emulator.records(stream)
    unpack(records).zip(records).flat_map do |members, record|
      members.all? { |key, _| ranges[record.shard_id].cover?(hash_of(key)) } ? members : []
    end
  end

  def unpack(records)
    input = JSON.generate(records.map { [_1.partition_key, [_1.data].pack("m0")] })
    output, status = Open3.capture2(Emulator::PYTHON, "-c", UNPACK, stdin_data: input)
    assert_predicate status, :success?
    JSON.parse(output).map { |members| members.map { |key, data| [key, data.unpack1("m")] } }
  end

  def large_stream(shards:, known_to:)
    summary = kinesalite.kinesis("DescribeStreamSummary", StreamName: known_to)
    fault_server do |request|
      next request.reply(summary) if request.operation == "DescribeStreamSummary"
      next list_page(request, shards) unless request.put?

      request.reply(Records: request.entries.map { { ShardId: "shard-#{shard_of(_1, shards)}", SequenceNumber: "1" } })
    end
  end

  def list_page(request, shards)
    token = request.body["NextToken"]
    return request.fail_with("InvalidArgumentException") if token && request.body.keys.any?(/\AStream/)
    return request.fail_with("ExpiredNextTokenException") if request.number == 3

    page = (token.to_i...[token.to_i + 1000, shards].min)
    request.reply({ Shards: page.map { shard(_1, shards) }, NextToken: (page.end.to_s if page.end < shards) }.compact)
  end

  def shard(index, shards)
    low, beyond = [index, index + 1].map { Rational(_1 << 128, shards).ceil }
    { ShardId: "shard-#{index}", SequenceNumberRange: { StartingSequenceNumber: "1" },
      HashKeyRange: { StartingHashKey: low.to_s, EndingHashKey: (beyond - 1).to_s } }
  end
end
