# frozen_string_literal: true

require_relative "cli_helper"
require "zlib"

class PutTest < Minitest::Test
  include CliHelper

  def test_a_file_gives_the_same_records_however_it_was_saved
    ["a b\né\n", "a b\né", "a b\r\né\r\n", "\uFEFFa b\r\n\r\n \t\n\uFEFFé\r", "\n\na b\né\n\n"].each do |content|
      server = fault_server
      process = cli!("put", "events", write_file("lines.txt", content), "-k", "k", "--endpoint", server.endpoint)

      assert_equal [["k", "a b"], ["k", "é".b]], server.accepted, content.inspect
      assert_empty process.output
    end
  end

  def test_lines_that_cross_chunks_arrive_whole_and_with_keys_of_their_own
    lines = Array.new(3000) { |index| "#{index} #{"x" * (index % 700)}\xFF".b }
    put!(input: lines.join("\r\n"))

    assert_equal lines.sort, server.accepted.map(&:last).sort
    assert_equal lines.size, server.accepted.map(&:first).uniq.size
  end

  def test_bad_lines_are_named_and_the_others_sent
    lines = ['{"user":{"id":7}}', "", "{oops", '{"user":{}}', '{"user.id":"\u00e9"}', '{"user":{"id":null}}', "[1]",
             '{"user":{"id":""}}', "x" * (17 << 20), '{"user":{"id":"z"}} extra', '{"user":{"id":"last"}}']
    process = put("--key-field", "user.id", input: lines.join("\n"))

    assert_equal 1, process.status.exitstatus
    assert_equal [["7", lines[0]], ["last", lines[10]], ["é", lines[4]]], server.accepted.sort
    assert_equal %w[3 4 6 7 8 9 10], process.stderr.scan(/^telekinesis: line (\d+): /).flatten
    assert_match(/line 4: it has no field "user.id".*line 9: it is longer.*Sent 3 records.*Left out 7/m, process.stderr)
  end

  def test_a_record_that_the_stream_refuses_is_named
    stream = kinesalite.create_stream
    process = cli("put", stream, *endpoints, input: "one\n#{"x" * (2 << 20)}\nthree\n")

    assert_match(/line 2: ValidationException/, process.stderr)
    assert_equal %w[one three], kinesalite.records(stream).map(&:data).sort
  end

  def test_a_dump_is_sent_again_exactly
    source, copy = Array.new(2) { kinesalite.create_stream(shards: 2) }
    kinesalite.put_records(source, [["k", (0..255).to_a.pack("C*")], ["é\n\"", "two\r\nlines"], ["k", ""], %w[z z]])
    dump = cli!("tail", source, "--json", "--no-follow", *endpoints).stdout
    cli!("put", copy, "--format", "json", *endpoints, input: dump)
    contents = ->(stream) { kinesalite.records(stream).group_by(&:partition_key).transform_values { _1.map(&:data) } }

    assert_equal contents[source], contents[copy]
  end

  def test_record_objects_keep_their_hash_keys_and_bad_ones_are_named
    stream = kinesalite.create_stream(shards: 2)
    lines = [0, (2**128) - 1].map { JSON.generate(data: "eA==", partitionKey: "k", explicitHashKey: _1.to_s) }
    process = cli("put", stream, "--format", "json", *endpoints, input: [*lines, '{"data":"!"}', "{}"].join("\n"))

    assert_equal kinesalite.open_shard_ids(stream), kinesalite.records(stream).map(&:shard_id)
    assert_match(/line 3: its data is not Base64\n.*line 4: .*missing field `data`/, process.stderr)
  end

  def test_records_that_are_sent_alone_wait_out_an_outage_and_tell_where_to_resume
    @server = fault_server do |request|
      request.fail_with("ServiceUnavailable", status: 503) if request.number.between?(2, 8)
      request.fail_with("AccessDeniedException") if request.number > 9
    end
    line = JSON.generate(data: "eA==", partitionKey: "k", explicitHashKey: "0")
    process = put("--format", "json", write_file("dump", "#{line}\n" * 4))

    assert_match(/^Sent 2 records .* Lines from 3 on .*\ntelekinesis: .*AccessDenied/, process.stderr)
  end

  def test_files_that_are_not_lines_of_text_are_refused_whole
    { "\uFEFFa\nb\n".encode("UTF-16LE") => /UTF-16/, Zlib.gzip("a\nb\n") => /gzip/, "a\rb\r" => /carriage return/ }
      .each { |input, message| assert_refused put(input:), message }
    assert_refused put(File.join(scratch, "absent")), /absent: No such file/
    assert_refused put(scratch), /Is a directory/
    assert_refused put("--key-field", "id", input: %([\r\n{"id":1},\r\n{"id":2}\r\n])), /spread over lines.*jq -c/
    assert_empty server.accepted
  end

  def test_ordered_sends_a_key_singly_and_aggregate_packs_it
    kinesalite.create_stream("events")
    sizes = [%w[--ordered], %w[--ordered --aggregate]].map do |flags|
      @server = fault_server(kinesalite)
      put!("-k", "k", *flags, input: "1\n2\n3\n")
      server.requests("PutRecords").map { _1.entries.size }
    end

    assert_equal [[1, 1, 1], [1]], sizes
  end

  def test_reading_keeps_only_a_buffer_ahead_of_sending
    @server = fault_server(&:hang)
    File.open(write_file("lines", "#{"x" * 39}\n" * 300_000)) do |file|
      spawn_cli("put", "events", "--endpoint", server.endpoint, in: file)
      lines_read = -> { file.sysseek(0, IO::SEEK_CUR) / 40 }
      wait_until { lines_read.call > 100_000 }
      sleep 0.3 # Time to read on, if it would.

      assert_operator lines_read.call, :<, 150_000
    end
  end

  def test_throttling_and_an_outage_are_waited_out
    @server = fault_server do |request|
      request.fail_entries { |_, index| index.odd? } if request.number == 1
      request.fail_with("ServiceUnavailable", status: 503) if request.number.between?(2, 4)
    end
    put!(input: (1..50).to_a.join("\n"))

    assert_equal [*1..50], server.accepted.map { _1.last.to_i }.sort
  end

  def test_a_failure_midway_tells_where_to_resume_without_waiting_for_more_input
    @server = fault_server { |request| request.fail_with("AccessDeniedException") if request.number > 1 }
    process = spawn_cli("put", "events", "--endpoint", server.endpoint)
    process.stdin.write("one\n")
    wait_until { server.accepted.any? }
    process.stdin.write("\nthree\n")
    wait_until { !process.running? }

    assert_match(/\ASent 1 record .* Lines from 3 on .*\ntelekinesis: .*AccessDenied.*\n\z/, process.stderr)
    assert_equal 1, process.status.exitstatus
  end

  def test_a_terminal_shows_progress_and_ctrl_c_sends_what_was_read
    gate = Thread::Queue.new
    @server = fault_server { |request| gate.pop if request.number > 1 }
    screen = on_terminal("put", "events", write_file("lines", "x\n" * 1000), "-k", "k", "--endpoint", server.endpoint)
    screen.wait_for(/█{12}░{12}  50%  500 sent/)
    screen.type("\C-c")
    screen.wait_for("Sending what has been read")
    gate.close

    assert_equal Signal.list["INT"], screen.status.termsig
    assert_match(/\e\[KSent 1,000 records to events/, screen.text)
  end

  def test_a_second_interrupt_gives_up_and_half_a_line_is_never_sent
    @server = fault_server { |request| request.hang if request.number > 1 }
    process = spawn_cli("put", "events", "--endpoint", server.endpoint)
    %W[one\ntw o\nthr].each.with_index(1) do |chunk, requests|
      process.stdin.write(chunk)
      wait_until { server.requests.size == requests }
    end
    process.signal(:INT)
    process.wait_for("Interrupt again")
    process.signal(:INT)

    assert_equal Signal.list["INT"], process.status.termsig
    assert_includes process.stderr, "Lines from 2 on may not have been sent"
    assert_equal %w[one two], server.requests.flat_map(&:entries).map(&:data)
  end

  private

  def server = @server ||= fault_server
  def put(*flags, **options) = cli("put", "events", *flags, "--endpoint", server.endpoint, **options)
  def put!(...) = put(...).tap { assert_predicate _1, :success?, _1.output }
end
