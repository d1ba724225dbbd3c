# frozen_string_literal: true

require_relative "../test_helper"

# A Java application's items, through DynamoDB's own types. Resuming and sharing are in ext/core/tests/fleet.
class JavaItemsTest < Minitest::Test
  SHARD = "shardId-000000000000"
  UNKNOWN = {
    "throughputKBps" => { "N" => "0.000978" }, "bytes" => { "B" => "AP8=" }, "flag" => { "BOOL" => true },
    "history" => { "L" => [{ "M" => { "at" => { "N" => "1" }, "by" => { "NULL" => true } } }] }
  }.freeze
  # What KCL 3.5 keeps among the leases.
  OTHER_ITEMS = {
    "Leader" => ["LEADER", { "ownerName" => { "S" => "java" }, "recordVersionNumber" => { "S" => "dead" } }],
    "Migration3.0" => ["CLIENT_VERSION_MIGRATION", { "cv" => { "S" => "CLIENT_VERSION_3X" } }],
    "TableMigration3.5" => ["TABLE_MIGRATION", {}],
    "java" => ["WORKER_METRIC_STATS", { "lut" => { "N" => "1800000000" }, "sts" => { "M" => {} } }],
    "123456789012:events:1800000000" => ["STREAM", {}]
  }.map { |key, (type, rest)| { "leaseKey" => { "S" => key }, "entityType" => { "S" => type }, **rest } }.freeze

  def setup
    @stream = kinesis_mock.create_stream
    @table = dynalite.create_table
    @sequence_numbers = kinesis_mock.put_records(@stream, %w[0 1 2 3].map { ["key", _1] }).map { _1["SequenceNumber"] }
  end

  def test_unknown_attributes_are_kept_and_a_pending_checkpoint_is_not
    pending = { "pendingCheckpoint" => { "S" => @sequence_numbers[2] }, "pendingCheckpointState" => { "B" => "AP8=" },
                "pendingCheckpointSubSequenceNumber" => { "N" => "0" } }
    dynalite.put_item(@table, java_lease(@sequence_numbers[1], **UNKNOWN, **pending))

    assert_equal %w[2 3], consume_through("3")
    assert_equal UNKNOWN, lease.slice(*UNKNOWN.keys, *pending.keys)
    assert_equal({ "S" => @sequence_numbers[3] }, lease["checkpoint"])
  end

  def test_items_that_are_no_leases_are_left_alone
    items = [*OTHER_ITEMS, java_lease("TRIM_HORIZON", "entityType" => { "S" => "LEASE" })]
    items.each { dynalite.put_item(@table, _1) }
    kinesis_mock.split_shard(@stream)
    kinesis_mock.put_records(@stream, [%w[key 4]])

    assert_equal %w[0 1 2 3 4], consume_through("4")
    assert_empty OTHER_ITEMS - dynalite.scan(@table)
  end

  def test_our_leases_have_what_java_requires
    children = kinesis_mock.split_shard(@stream)
    kinesis_mock.put_records(@stream, [%w[key 4]])
    consume_through("4", initial_position_in_stream: "TRIM_HORIZON", cleanup_leases_upon_shard_completion: false)

    types = { "leaseKey" => "S", "leaseCounter" => "N", "ownerSwitchesSinceCheckpoint" => "N", "checkpoint" => "S",
              "checkpointSubSequenceNumber" => "N", "startingHashKey" => "S", "endingHashKey" => "S" }
    dynalite.scan(@table).each { |item| assert_equal(types, item.slice(*types.keys).transform_values { _1.keys[0] }) }
    assert_equal ["SHARD_END", children.sort], [lease.dig("checkpoint", "S"), lease.dig("childShardIds", "SS").sort]
    children.each { assert_equal({ "SS" => [SHARD] }, lease(_1)["parentShardId"]) }
  end

  def test_a_table_of_another_stream_is_refused_and_left_as_it_was
    dynalite.put_item(@table, java_lease("SHARD_END"))

    running = worker { flunk }.run(true).tap { _1.report_on_exception = false }
    error = assert_raises(Telekinesis::Consumer::StreamMismatchError) { running.join(DEADLINE) }
    assert_match(/#{@table}.*#{@stream}/, error.message)
    assert_equal [java_lease("SHARD_END")], dynalite.scan(@table)
  end

  # The JRuby gem's table stayed in us-east-1 when only `kinesis_endpoint` named the stream's region.
  def test_the_table_can_be_in_another_region_than_the_stream
    kinesis, dynamodb = [kinesis_mock, dynalite].map { fault_server(_1) }
    consume_through("3", initial_position_in_stream: "TRIM_HORIZON", dynamodb_region: "eu-west-1",
                         kinesis_endpoint: kinesis.endpoint, dynamodb_endpoint: dynamodb.endpoint)

    regions = [kinesis, dynamodb].map { |server| server.requests.map { _1.headers["authorization"].split("/")[2] } }
    assert_equal [%w[us-east-1], %w[eu-west-1]], regions.map(&:uniq)
  end

  private

  def java_lease(checkpoint, **more)
    { "leaseKey" => { "S" => SHARD }, "leaseCounter" => { "N" => "7" }, "checkpoint" => { "S" => checkpoint },
      "checkpointSubSequenceNumber" => { "N" => "0" }, "ownerSwitchesSinceCheckpoint" => { "N" => "0" }, **more }
  end

  def lease(shard_id = SHARD) = dynalite.scan(@table).find { _1.dig("leaseKey", "S") == shard_id }

  def worker(**options, &)
    options = { stream: @stream, app: @table, failover_time_millis: 60_000,
                kinesis_endpoint: kinesis_mock.endpoint, dynamodb_endpoint: dynalite.endpoint, **options }
    processor = Telekinesis::Consumer::Block.new(&)
    Telekinesis::Consumer::KCL.new(options) { processor }.tap { |worker| defer { worker.shutdown } }
  end

  def consume_through(last, **options)
    seen = []
    consumer = worker(**options) { |records| seen.concat(records.map(&:text)) }
    consumer.run(true)
    wait_until { seen.include?(last) }
    assert consumer.shutdown
    seen
  end
end
