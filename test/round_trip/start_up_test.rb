# frozen_string_literal: true

require_relative "../test_helper"

# What a new application asks of the services.
class StartUpTest < Minitest::Test
  def setup
    @stream = kinesalite.create_stream
    kinesalite.put_records(@stream, [%w[key one]])
  end

  def read_first_record(kinesis: kinesalite, dynamodb: dynalite, **options)
    received = []
    worker = Telekinesis::Consumer::KCL.new(stream: @stream, app: unique_name, kinesis_endpoint: kinesis.endpoint,
                                            dynamodb_endpoint: dynamodb.endpoint,
                                            initial_position_in_stream: "TRIM_HORIZON", **options) do
      Telekinesis::Consumer::Block.new { |records| received.concat(records.map(&:data)) }
    end
    defer { worker.shutdown }
    worker.run(true)
    wait_until { received.first }
  end

  def billing_of_new_table(**options)
    dynamodb = fault_server(dynalite)
    read_first_record(dynamodb:, **options)
    dynamodb.requests("CreateTable").first.body.slice("BillingMode", "ProvisionedThroughput")
  end

  def test_the_table_is_billed_on_demand_unless_it_is_given_a_capacity
    assert_equal({ "BillingMode" => "PAY_PER_REQUEST" }, billing_of_new_table)
    assert_equal({ "ProvisionedThroughput" => { "ReadCapacityUnits" => 25, "WriteCapacityUnits" => 10 } },
                 billing_of_new_table(initial_lease_table_read_capacity: 25))
  end

  def test_a_stream_that_has_no_shards_yet_is_listed_again_soon
    kinesis = fault_server(kinesalite) do |request|
      request.reply(Shards: []) if request.operation == "ListShards" && request.number == 1
    end

    assert_equal "one", read_first_record(kinesis:, shard_sync_interval_millis: 3_600_000)
  end
end
