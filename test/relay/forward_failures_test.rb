# frozen_string_literal: true

require_relative "relay_helper"

class ForwardFailuresTest < Minitest::Test
  include ForwardHelper
  parallelize_me!

  def dead_letter_path = File.join(scratch, "failed.jsonl")
  def dead_letters = json_lines(dead_letter_path)

  def test_everything_but_2xx_is_retried_and_no_redirect_is_followed
    kinds = %w[204 302 304 400 429 500 569 reset hang]
    numbers = put(kinds.map { [_1, _1] })
    server = endpoint do |request|
      next if attempt(request) > 1
      next request.public_send(request.raw_body) unless request.raw_body.match?(/\d/)

      request.reply("", status: request.raw_body.to_i, headers: { "Location" => "/elsewhere" })
    end
    process = forward(server, "--timeout", "2")
    wait_for_checkpoint(numbers.last)

    assert_empty kinds - ["204"] - server.requests.select { attempt(_1) > 1 }.map(&:raw_body)
    assert_equal ["/"], server.requests.map(&:path).uniq
    assert_operator process.stderr.scan("will be retried").size, :<, 8
  end

  def test_retry_after_is_honoured_as_seconds_and_as_a_date
    numbers = put([%w[a seconds], %w[b date]])
    server = endpoint do |request|
      value = request.raw_body == "date" ? (Time.now + 3).utc.strftime("%a, %d %b %Y %T GMT") : "2"
      request.reply("", status: 429, headers: { "Retry-After" => value }) if attempt(request) == 1
    end
    forward(server)
    wait_for_checkpoint(numbers.last)

    server.requests.group_by(&:raw_body).each_value do |first, second|
      assert_operator second.received_at - first.received_at, :>=, 1.9
    end
  end

  def test_the_checkpoint_stops_at_a_failing_record_which_fails_the_health_check
    numbers = put([%w[a 1], %w[b bad], %w[c 3], %w[b 4]])
    @broken = true
    server = endpoint { _1.reply("", status: 500) if @broken && _1.raw_body == "bad" }
    process = forward(server, "--metrics-port", "0", "-o", "log_warning_for_task_after_millis=300")
    wait_for_checkpoint(numbers[0])
    numbers += put([%w[d 5]])
    wait_until { bodies(server).include?("5") }
    wait_until { fetch(process, "/health").body.match?(/not acknowledged record #{numbers[1]}/) }

    assert_equal "503", fetch(process, "/health").code
    assert_equal [numbers[0], %w[1 3 5 bad]], [checkpoint, bodies(server).uniq.sort]
    @broken = false
    wait_for_checkpoint(numbers.last)
    wait_until { fetch(process, "/health").code == "200" }
  end

  def test_failing_records_hold_no_connection_from_other_shards
    @stream = kinesis.create_stream(shards: 2)
    put([["a", "bad", 0]])
    server = endpoint { _1.reply("", status: 503, headers: { "Retry-After" => 600 }) if _1.raw_body == "bad" }
    process = forward(server, "-n", "1")
    wait_until { server.requests.any? }
    put([["b", "good", (2**128) - 1]])
    wait_until { bodies(server).include?("good") }
    stop_cleanly(process)

    assert_equal "TRIM_HORIZON", checkpoint
  end

  def test_an_endpoint_that_is_stuck_stops_the_reading
    put(Array.new(9000) { ["key-#{_1}", "x"] })
    reads = fault_server(kinesis)
    forward(server = endpoint(&:hang), "--kinesis-endpoint", reads.endpoint, "-o", "max_records=1000")
    # A small first page and four more fill the window, and a sixth is read ahead.
    wait_until { reads.requests("GetRecords").size >= 6 }
    sleep 1

    assert_equal [6, 16], [reads.requests("GetRecords").size, server.requests.size]
  end

  def test_a_planned_stop_fills_the_gaps_so_that_a_restart_repeats_nothing
    numbers = put([%w[slow 1], %w[slow 2], %w[fast 3], %w[slow 4]])
    gate = Queue.new
    server = endpoint { gate.pop if _1.raw_body == "1" }
    process = forward(server)
    wait_until { bodies(server).sort == %w[1 3] }
    process.signal(:TERM)
    process.wait_for("stopping")
    gate.close

    assert_predicate process, :success?
    assert_includes numbers.last(2), checkpoint
    forward(server)
    wait_until { bodies(server).include?("4") }
    assert_equal %w[1 2 3 4], bodies(server).sort
  end

  def test_nothing_more_is_sent_once_the_lease_is_lost
    put([%w[key 1], %w[key 2]])
    gate = Queue.new
    server = endpoint { gate.pop }
    process = forward(server, "-o", "failover_time_millis=3000")
    wait_until { server.requests.any? }
    steal_lease
    process.wait_for("lost #{SHARD}")
    process.signal(:TERM)
    gate.close
    process.wait

    assert_equal ["1"], bodies(server).uniq
  end

  def test_records_that_are_given_up_are_written_and_can_be_put_again
    pairs = [%w[a 500], %w[a 418], ["b\n\u2028", "reset"], %w[c 503], %w[a fine]]
    numbers = put(pairs)
    File.write(dead_letter_path, torn = '{"action":"rec')
    server = endpoint do |request|
      request.reset if request.raw_body == "reset"
      request.reply("", status: request.raw_body.to_i) if request.raw_body.match?(/\d/)
    end
    process = forward(server, "--dead-letter", dead_letter_path, "--give-up-on", "500,4xx,reset", "--max-attempts", "3",
                      "--metrics-port", "0")
    wait_for_checkpoint(numbers.last)
    first, *lines = File.readlines(dead_letter_path, chomp: true)
    letters = lines.map { JSON.parse(_1) }.sort_by { _1["sequenceNumber"].to_i }

    assert_equal torn, first
    assert_equal([[500, 1], [418, 1], ["reset", 1], [503, 3]], letters.map { _1.values_at("failure", "attempts") })
    assert_equal(numbers.first(4).map { [1, SHARD, _1] },
                 letters.map { _1.values_at("version", "shardId", "sequenceNumber") })
    wait_until { process.stderr.scan(/ERROR .*ALARM/).size == 4 }
    wait_until { fetch(process, "/metrics").body.match?(/dead_letters_total\S* 4$/) }

    copy = kinesis.create_stream
    cli!("put", copy, write_file("again.jsonl", lines.join("\n")), "--format", "json", *endpoints)
    assert_equal pairs.first(4).sort, kinesis.records(copy).map { [_1.partition_key, _1.data] }.sort
  end

  def test_only_the_records_of_a_batch_that_fail_alone_are_given_up
    values = %w[0 1 bad 3 4 5 bad 7]
    numbers = put(values.map { ["key", _1] })
    server = endpoint { _1.reply("", status: 569) if unpack(_1).include?("bad") }
    forward(server, "--batch", "8", "--dead-letter", dead_letter_path, "--give-up-on", "569")
    wait_for_checkpoint(numbers.last)

    assert_equal(numbers.values_at(2, 6), dead_letters.map { _1["sequenceNumber"] })
    assert_equal values - ["bad"], server.requests.map { unpack(_1) }.reject { _1.include?("bad") }.flatten
    assert_equal 0o600, File.stat(dead_letter_path).mode & 0o777
  end

  def test_a_record_is_kept_while_the_file_cannot_take_it
    process = forward(closed_endpoint, "--dead-letter", dead_letter_path, "--give-up-on", "refused")
    process.wait_for("took #{SHARD}")
    File.delete(dead_letter_path)
    Dir.mkdir(dead_letter_path)
    number, = put([%w[key data]])
    process.wait_for(/cannot take it.*cannot take it.*cannot take it/m)

    assert_equal "TRIM_HORIZON", checkpoint
    Dir.rmdir(dead_letter_path)
    wait_for_checkpoint(number)
    assert_equal(["refused"], dead_letters.map { _1["failure"] })
  end

  def test_a_kept_connection_that_the_server_drops_is_not_the_records_fault
    numbers = put([%w[key 1], %w[key 2]])
    server = endpoint { _1.reset if _1.number == 2 }
    forward(server, "--dead-letter", dead_letter_path, "--give-up-on", "reset")
    wait_for_checkpoint(numbers.last)

    assert_equal %w[1 2 2], bodies(server)
    assert_empty dead_letters
  end

  # HAProxy and Apache say 408 to a connection that has been idle.
  def test_what_a_server_says_to_an_idle_connection_is_not_taken_for_a_reply
    listener = TCPServer.new("127.0.0.1", 0)
    defer { listener.close }
    forward("http://127.0.0.1:#{listener.addr[1]}", "--dead-letter", dead_letter_path, "--give-up-on", "4xx")

    %w[first second].each do |data|
      number, = put([["key", data]])
      client = wait_until { listener.accept if listener.wait_readable(0) }
      defer { client.close }
      client.gets("\r\n\r\n#{data}")
      client.write("HTTP/1.1 204 No Content\r\n\r\n")
      wait_for_checkpoint(number)
      client.write("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n")
    end
    assert_empty dead_letters
  end

  def test_the_log_holds_no_secret_of_the_url_or_the_headers
    put([%w[key data]])
    server = endpoint { _1.number.odd? ? _1.reset : _1.reply("hidden", status: 401) }
    process = forward("#{server.endpoint.sub("//", "//user:hidden@")}/hidden?token=hidden", "-H", "Token: hidden",
                      "--dead-letter", dead_letter_path, "--max-attempts", "3", "--log-level", "debug")
    process.wait_for(/ALARM/)

    assert_includes process.stderr, "to #{server.endpoint}/ will be retried"
    refute_includes process.output, "hidden"
  end

  def test_a_2xx_acknowledges_whatever_its_body
    numbers = put([%w[key large], %w[key closing], %w[key last]])
    server = endpoint do |request|
      request.reply("x" * 3_000_000) if request.raw_body == "large"
      request.reply("bye", headers: { "Connection" => "close" }) if request.raw_body == "closing"
    end
    forward(server)
    wait_for_checkpoint(numbers.last)

    assert_equal %w[large closing last], bodies(server)
  end
end
