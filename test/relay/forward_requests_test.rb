# frozen_string_literal: true

require_relative "relay_helper"

class ForwardRequestsTest < Minitest::Test
  include ForwardHelper
  parallelize_me!

  def test_the_body_is_the_data_and_the_headers_say_which_record
    key = "a b+c%\r\nInjected: 1 é"
    data = (0..255).to_a.pack("C*")
    sequence_number, = put([[key, data]])
    server = endpoint
    forward("#{server.endpoint.sub("//", "//us%40er:secret@")}/in?a=1", "-H", "X-Token: one", "--header", "x-more:a:b")
    wait_for_checkpoint(sequence_number)

    request = server.requests.first
    assert_equal ["POST", "/in?a=1", data], [request.verb, request.path, request.raw_body]
    assert_equal key, URI.decode_www_form_component(request.headers.delete("kinesis-partition-key"))
    assert_equal({ "host" => server.endpoint[/127.*/], "user-agent" => "telekinesis/#{Telekinesis::VERSION}",
                   "content-type" => "application/octet-stream", "content-length" => "256",
                   "authorization" => "Basic #{["us@er:secret"].pack("m0")}", "x-token" => "one", "x-more" => "a:b",
                   "kinesis-shard-id" => SHARD, "kinesis-sequence-number" => sequence_number,
                   "kinesis-sub-sequence-number" => "0", "kinesis-attempt" => "1" }, request.headers)
  end

  def test_format_json_sends_the_record_object
    sequence_number, = put([["k\"ey", "data"]])
    forward(server = endpoint, "--format", "json", "-H", "Content-Type: application/x-record")
    request = wait_until { server.requests.first }

    assert_equal "application/x-record", request.headers["content-type"]
    assert_in_delta Time.now.to_f, request.body.delete("approximateArrivalTimestamp") / 1000.0, 600
    assert_equal({ "action" => "record", "data" => "ZGF0YQ==", "partitionKey" => "k\"ey", "shardId" => SHARD,
                   "sequenceNumber" => sequence_number, "subSequenceNumber" => 0 }, request.body)
  end

  def test_a_batch_holds_one_keys_records_in_order
    numbers = put(Array.new(25) { ["key", _1.to_s] })
    forward(server = endpoint, "--batch", "10")
    wait_for_checkpoint(numbers.last)

    assert_equal(("0".."24").each_slice(10).to_a, server.requests.map { unpack(_1) })
    assert_equal "application/json", server.requests.first.headers["content-type"]
  end

  def test_keys_overlap_up_to_the_connections_across_shards_but_each_goes_in_order
    @stream = kinesis.create_stream(shards: 2)
    pairs = Array.new(300) { ["key-#{_1 % 12}", _1.to_s] }
    put(pairs)
    lock = Mutex.new
    open = []
    most = 0
    server = endpoint do |request|
      key = request.headers["kinesis-partition-key"]
      lock.synchronize do
        refute_includes open, key
        most = [most, (open << key).size].max
      end
      wait_until { most >= 4 }
      sleep rand * 0.003
      lock.synchronize { open.delete(key) }
    end
    forward(server, "-n", "4")
    wait_until { server.requests.size >= pairs.size }

    assert_equal 4, most
    assert_equal pairs.group_by(&:first),
                 server.requests.map { [_1.headers["kinesis-partition-key"], _1.raw_body] }.group_by(&:first)
  end

  def test_unordered_overlaps_one_keys_records_on_sixteen_connections
    put(Array.new(20) { ["key", _1.to_s] })
    forward(server = endpoint(&:hang), "--unordered")
    wait_until { server.requests.size >= 16 }

    assert_equal (0...16).to_a, bodies(server).map(&:to_i).sort
  end

  def test_the_members_of_an_aggregate_go_one_by_one
    producer = Telekinesis::Producer::SyncProducer.create(stream:, endpoint: kinesis.endpoint, aggregate: true)
    producer.put_all(%w[a b c].map { ["key", _1] })
    forward(server = endpoint)
    wait_until { leases.dig(SHARD, "checkpointSubSequenceNumber", "N") == "2" }

    assert_equal([%w[a 0], %w[b 1], %w[c 2]],
                 server.requests.map { [_1.raw_body, _1.headers["kinesis-sub-sequence-number"]] })
  end

  def test_a_key_stays_in_order_through_a_split_with_two_processes
    put([%w[key 1], %w[key 2]])
    kinesis.split_shard(stream)
    put([%w[key 3]])
    server = endpoint { _1.reply("", status: 503) if _1.raw_body == "2" && attempt(_1) < 3 }
    process = forward(server, "--processes", "2")
    wait_until { bodies(server).include?("3") }
    stop_cleanly(process)

    assert_equal %w[1 2 3], bodies(server).chunk_while { |one, other| one == other }.map(&:first)
  end

  def test_it_reads_the_file_and_the_variables_of_kinesis_interface
    put([%w[key data]])
    server = endpoint
    file = properties_file(executableName: "node src/app.js", idleTimeBetweenReadsInMillis: nil, streamName: "other",
                           AWSCredentialsProvider: "DefaultAWSCredentialsProviderChain")
    log = File.join(scratch, "forward.log")
    env = { "DESTINATION_URL" => server.endpoint, "LOGGER_FILE" => log, "LOGGER_LEVEL" => "warn" }
    process = spawn_cli("forward", "--properties", file, "--stream", stream, env:)
    wait_until { bodies(server) == ["data"] }
    stop_cleanly(process)

    assert_empty process.output
    assert_match(/\A\S+ \d+ WARN .*no effect here: executableName\n\z/, File.read(log))
  end

  def test_wrong_flags_are_refused_without_quoting_a_secret
    url = ["-u", closed_endpoint]
    {
      [] => /--url is required/,
      %w[-u ftp://secret@localhost] => /URL must look like/,
      [*url, "-n", "0"] => /--connections takes 1 to/,
      [*url, "-H", "secret"] => /--header takes NAME:VALUE/,
      [*url, "-H", "A: secret\r\nB: c"] => /header A holds a control character/,
      [*url, "-H", "Content-Length: 1"] => /Content-Length is set for each request/,
      [*url, "--batch", "2", "--format", "raw"] => /--batch sends JSON/,
      [*url, "--give-up-on", "500"] => /need --dead-letter FILE/,
      [*url, "--give-up-on", "200"] => /--give-up-on takes/,
      [*url, "--dead-letter", File.join(scratch, "file")] => /--dead-letter needs/,
      [*url, "--dead-letter", File.join(scratch, "no/file"), "--max-attempts", "1"] => /cannot be written/,
      [*url, "--dead-letter", File::NULL, "--max-attempts", "1"] => /not a regular file/,
      [*url, "-o", "auto_checkpoint=true"] => /auto_checkpoint does not apply/
    }.each do |flags, message|
      process = cli("forward", "--stream", "s", "--app", "a", *flags)
      assert_refused process, message, status: 2
      refute_includes process.stderr, "secret"
    end
  end
end
