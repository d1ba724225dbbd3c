# frozen_string_literal: true

require_relative "../test_helper"

class FaultServerTest < Minitest::Test
  def test_failed_entries_are_not_forwarded
    stream = kinesalite.create_stream
    server = fault_server(kinesalite) { |request| request.fail_entries { |entry| entry.key == "b" } }
    reply = put(server, stream, keys: %w[a b c])

    assert_equal([nil, FaultServer::Request::THROTTLED, nil], reply["Records"].map { _1["ErrorCode"] })
    assert_equal %w[a c], kinesalite.records(stream).map(&:partition_key)
    assert_equal [%w[a data], %w[c data]], server.accepted
  end

  def test_requests_left_alone_succeed
    server = fault_server { |request| request.fail_with("InternalFailure", status: 500) if request.number == 1 }

    assert_match(/500.*InternalFailure/, assert_raises(Admin::Error) { put(server) }.message)
    assert_equal 0, put(server)["FailedRecordCount"]
    assert_equal [1, 2], server.requests("PutRecords").map(&:number)
  end

  def test_a_dropped_or_halved_reply_follows_a_write_and_a_reset_does_not
    { drop_reply: 1, half_reply: 1, reset: 0 }.each do |fault, written|
      server = fault_server(&fault)

      assert_raises(EOFError, Errno::ECONNRESET, JSON::ParserError) { put(server) }
      assert_equal written, server.accepted.size, fault
    end
  end

  def test_stop_ends_a_hung_request
    server = fault_server(&:hang)
    client = Thread.new { assert_raises(EOFError) { put(server) } }
    wait_until { server.requests.any? }
    server.stop
    client.join
  end

  def test_stop_raises_what_the_script_raised
    server = fault_server { raise "a mistake" }

    assert_raises(EOFError) { put(server) }
    assert_equal "a mistake", assert_raises(RuntimeError) { server.stop }.message
  end

  private

  def put(server, stream = "events", keys: %w[a])
    entries = keys.map { { PartitionKey: _1, Data: ["data"].pack("m0") } }
    Admin.new(server.endpoint).kinesis("PutRecords", StreamName: stream, Records: entries)
  end
end
