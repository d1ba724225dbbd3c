# frozen_string_literal: true

require_relative "cli_helper"

class TailTest < Minitest::Test
  include CliHelper

  def test_it_follows_a_split_with_no_lease_table_and_can_keep_to_one_shard
    put("before")
    parent = kinesalite.open_shard_ids(stream).first
    follower = spawn_cli("tail", stream, "--from", "oldest", *endpoint)
    follower.wait_for("before")
    kinesalite.split_shard(stream)
    put("after")
    follower.wait_for("after")

    assert_equal "before\nafter\n", follower.output
    assert_equal "before\nafter\n", tail("--no-follow").output
    assert_equal "before\n", tail("--from", "oldest", "--shard", parent).output
    assert_equal ["", "after\n"], [1, 2].map { tail("--no-follow", "--shard", _1).output }.sort
    assert_refused cli("tail", stream, "--shard", 9, *endpoint), /no shard shardId-000000000009/
  end

  def test_by_default_it_shows_only_new_records_and_ctrl_c_is_quiet
    put("old")
    sleep 1.1 # The service's clock tells only whole seconds.
    follower = spawn_cli("tail", stream, *endpoint)
    wait_until { put("new") && follower.stdout.include?("new") }
    follower.signal(:INT)

    assert_equal Signal.list["INT"], follower.status.termsig
    assert_equal ["new"], follower.output.split.uniq
  end

  def test_windows_of_time_fit_together
    %w[one two three].each { put(_1) && sleep(0.01) }
    objects = tail("--no-follow", "--json").stdout.lines.map { JSON.parse(_1) }
    second, third = objects.drop(1).map { Time.at(0, _1["approximateArrivalTimestamp"], :millisecond) }

    assert_equal({ "data" => "b25l", "partitionKey" => "key", "shardId" => "shardId-000000000000" },
                 objects.first.slice("data", "partitionKey", "shardId"))
    assert_equal "one\n", tail("--until", second.utc.strftime("%FT%T.%L"), env: { "TZ" => "JST-9" }).output
    assert_equal "two\nthree\n", tail("--from", second.getlocal("-03:30").strftime("%F %T.%L%:z"), "--no-follow").output
    assert_equal "two\n", tail("--from", stamp(second), "--until", stamp(third)).output
  end

  def test_an_end_in_the_future_is_waited_for_and_nothing_is_repeated
    put("one")
    ending = Time.now + 1

    assert_equal "one\n", tail("--from", "1h", "--until", stamp(ending)).output
    assert_operator Time.now, :>, ending
  end

  def test_an_end_in_the_past_stops_the_reading
    put("early")
    sleep 0.01
    ending = Time.now
    sleep 0.01
    put("late")
    endless = fault_server(kinesalite) do |request|
      request.forward { _1["MillisBehindLatest"] = 60_000 } if request.operation == "GetRecords"
    end
    process = cli!("tail", stream, "--until", stamp(ending), "--no-follow", "--endpoint", endless.endpoint)

    assert_equal "early\n", process.output
  end

  def test_a_time_before_the_retention_period_gets_one_warning
    put("one")

    assert_empty tail("--from", "24h", "--no-follow").stderr
    [%w[--from 3d --no-follow], %w[--until 2d], %w[--from 3d --until 2d]].each do |flags|
      assert_match(/\Atelekinesis: .*keeps records for 24 hours.*\n\z/, tail(*flags).stderr)
    end
  end

  def test_control_characters_are_escaped_only_on_a_terminal
    data = "é\e[2J\tb\r\n\u009B\u202E\xFF"
    kinesalite.put_records(stream, [["\u009B", data]])
    plain, json = [[], ["--json"]].map { on_terminal("tail", stream, "--no-follow", *endpoint, *_1).tap(&:status).text }

    assert_equal "#{data}\n", tail("--no-follow").stdout
    assert_equal "é\\u001b[2J\tb\\r\\n\\u009b\\u202e\\xff\n", plain
    assert_predicate json, :ascii_only?
    assert_equal "\u009B", JSON.parse(json)["partitionKey"]
  end

  def test_a_closed_pipe_is_quiet
    put("one")
    IO.pipe do |reader, writer|
      reader.close
      process = cli("tail", stream, "--from", "oldest", *endpoint, out: writer)

      assert_equal [0, ""], [process.status.exitstatus, process.stderr]
    end
  end

  def test_it_ends_with_its_reader_though_no_more_records_come
    put("one")
    IO.pipe do |reader, writer|
      process = spawn_cli("tail", stream, "--from", "oldest", *endpoint, out: writer)
      writer.close

      assert_equal "one\n", reader.gets
      reader.close
      assert_equal [0, ""], [process.status.exitstatus, process.stderr]
    end
  end

  private

  def stream = @stream ||= kinesalite.create_stream
  def endpoint = ["--kinesis-endpoint", kinesalite.endpoint]
  def put(text) = kinesalite.put_records(stream, [["key", text]])
  def tail(*flags, **options) = cli!("tail", stream, *flags, *endpoint, **options)
  def stamp(time) = time.utc.strftime("%FT%T.%LZ")
end
