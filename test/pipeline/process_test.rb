# frozen_string_literal: true

require_relative "../test_helper"
require "tmpdir"

class PipelineProcessTest < Minitest::Test
  KILLS = 6

  # Copies a stream through a step that holds records back, and says when it has checkpointed.
  COPY = <<~'RUBY'
    require "telekinesis/pipeline"
    class Hold < Telekinesis::Pipeline::Destination
      def write(record) = (@held ||= []) << record
      def flush = @held.slice!(0..).each { |record| push([record.partition_key, record.data]) }
    end
    Telekinesis.subscribe("consumer.checkpoint") { puts "checkpointed" }
    raw, clean, app = ARGV
    Telekinesis::Pipeline.new(
      raw: { class: Telekinesis::Pipeline::KinesisSource, next: ["hold"],
             params: { stream: raw, app:, initial_position_in_stream: "TRIM_HORIZON", checkpoint_every: 0.05,
                       idle_time_between_reads_in_millis: 10, max_records: 50 } },
      hold: { class: "Hold", next: ["clean"] },
      clean: { class: Telekinesis::Pipeline::KinesisDestination, params: { stream: clean, send_every_ms: 60_000 } }
    ).start.join
  RUBY

  # Prints what reached the stream, after every other exit hook.
  ENDLESS = <<~'RUBY'
    at_exit { puts "wrote #{$kinesis.records("out").size} of #{$pipeline.stats.dig(:in, :count)} and the total" }
    require "telekinesis/pipeline"
    class Numbers < Telekinesis::Pipeline::Source
      def each = 1.step { |number| yield number; sleep 0.001 }
    end
    class Sum < Telekinesis::Pipeline::Destination
      def write(number) = push(["key", @last = number])
      def finish = ARGV.include?("broken") ? raise("no total") : push(["total", @last])
    end
    $kinesis = Telekinesis::Testing::Backend.new.tap { _1.create_stream("out") }
    $pipeline = Telekinesis::Pipeline.new(
      in: { class: Numbers, next: "sum" }, sum: { class: Sum, next: "out" },
      out: { class: Telekinesis::Pipeline::KinesisDestination, params: { stream: "out", endpoint: $kinesis } }
    ).start
    Thread.pass until $pipeline.stats.dig(:out, :count) > 5
  RUBY

  def test_sigkill_at_random_moments_misses_no_record
    random = Random.new(Minitest.seed)
    raw, clean = Array.new(2) { kinesalite.create_stream(shards: 2) }
    app = unique_name
    sent = 0
    writing = true
    write = -> { kinesalite.put_records(raw, Array.new(10) { [(sent += 1).to_s] * 2 }) }
    writer = Thread.new { write.call && sleep(0.01) while writing }
    # Slow puts widen the moment at which a record is read and not yet written.
    env = emulator_env(fault_server(kinesalite) { _1.delay(0.03) if _1.operation == "PutRecords" })
    KILLS.times do
      copy = spawn_ruby(COPY, raw, clean, app, env:)
      copy.wait_for("checkpointed")
      sleep random.rand(0.3)
      copy.stop
      expire_leases(app)
    end
    writing = false
    writer.join
    copy = spawn_ruby(COPY, raw, clean, app, env:)
    last = kinesalite.last_sequence_numbers(raw)
    wait_until { dynalite.checkpoints(app) == last }
    copy.stop

    assert_empty [*"1"..sent.to_s] - kinesalite.records(clean).map(&:data)
  end

  def test_term_drains_and_finishes_whether_or_not_it_is_trapped
    ["", 'trap("TERM") { $pipeline.stop }'].each do |trap|
      process = spawn_ruby("#{ENDLESS}#{trap}\nputs 'running'\n$pipeline.join")
      process.wait_for("running")
      process.signal(:TERM)
      process.wait

      assert_drained process
      assert_equal !trap.empty?, process.success? == true
    end
  end

  def test_exit_drains_and_finishes_before_producers_close_and_a_forked_child_leaves_it_alone
    process = run_ruby("#{ENDLESS}Process.wait(fork { $stdout.reopen(File::NULL) })\nabort 'child' unless $?.success?")

    assert_drained process
    assert_predicate process, :success?, process.output
  end

  def test_a_second_ctrl_c_gives_up_on_a_step_that_is_stuck
    process = spawn_ruby("#{ENDLESS}class Sum; def finish = p(:stuck) && sleep; end; p :running; $pipeline.join")
    %w[running stuck].each { process.wait_for(_1) && process.signal(:INT) }

    assert_equal Signal.list["INT"], process.status.termsig
    refute_includes process.stderr, "did not drain"
  end

  def test_a_repeated_term_still_drains
    process = spawn_ruby("#{ENDLESS}class Sum; def finish = p(:waiting) && ($stdin.gets || p(:finished)); end
                          TracePoint.new(:raise) { p :interrupted if Thread.current == Thread.main }.enable
                          p :running; $pipeline.join")
    process.wait_for("running") && process.signal(:TERM)
    process.wait_for("waiting")
    heard = process.stdout.size
    process.signal(:TERM)
    wait_until { process.stdout.size > heard }

    assert_equal [Signal.list["TERM"], true], [process.status.termsig, process.stdout.include?("finished")]
  end

  def test_a_failure_that_nobody_joined_fails_the_exit
    process = run_ruby(ENDLESS, "broken")

    assert_includes process.stderr, "step sum: no total (RuntimeError)"
    assert_equal 1, process.status.exitstatus
  end

  def test_the_example_loads_a_stream_into_sqlite_once
    needs_gem "sqlite3"
    stream = kinesalite.create_stream(shards: 2)
    orders = (1..1200).map { ["customer-#{_1 % 9}", JSON.generate(id: _1, customer: "O'Neil #{_1}", cents: _1)] }
    huge = JSON.generate(id: 2**63, customer: "", cents: 1)
    kinesalite.put_records(stream, [*orders, orders.first, %w[key {], %w[key []], ["key", huge]])
    Dir.mktmpdir do |directory|
      database = File.join(directory, "orders.db")
      example = spawn_process(RbConfig.ruby, "-I", Subprocess::LIB, File.join(DocPage::ROOT, "examples/load_sqlite.rb"),
                              stream, database, env: emulator_env)
      example.wait_for("1204 records read")
      example.signal(:INT)

      assert_predicate example, :success?, example.output
      query = 'require "sqlite3"; p SQLite3::Database.new(ARGV[0]).execute(ARGV[1]).first'
      totals = run_ruby(query, database, "SELECT count(*), sum(cents), (SELECT count(*) FROM rejects) FROM orders")

      assert_equal "[1200, 720600, 3]\n", totals.output
      assert_equal kinesalite.last_sequence_numbers(stream), dynalite.checkpoints("#{stream}-sqlite")
    end
  end

  def test_the_program_in_the_docs
    page = DocPage.new("docs/pipelines.md")
    process = run_ruby(<<~RUBY)
      require "telekinesis/testing"
      kinesis = Telekinesis::Testing.backend = Telekinesis::Testing::Backend.new
      %w[raw clean].each { kinesis.create_stream(_1) }
      kinesis.put("raw", "key", '{"user": "u1", "kind": "click"}')
      Thread.new do
        sleep 0.01 while kinesis.records("clean").empty?
        Process.kill("TERM", $$)
      end
      at_exit { p kinesis.records("clean").map(&:partition_key), kinesis.checkpoints("etl").values.grep(/\\d/).size }
      #{page.source("Pipelines")}
    RUBY

    assert_equal %(1 click\n["u1"]\n1\n), process.output
    check = run_ruby("#{page.blocks("Pipelines").first}\n#{page.source("Testing a step")}\np pushed")

    assert_equal %([["u1", "{\\"user\\":\\"u1\\"}"]]\n), check.output
  end

  private

  # As the failover time would, without the wait.
  def expire_leases(app)
    dynalite.checkpoints(app).each_key do |shard_id|
      dynalite.dynamodb("UpdateItem", TableName: app, Key: { leaseKey: { S: shard_id } },
                                      UpdateExpression: "REMOVE leaseOwner, telekinesisSession")
    end
  end

  def assert_drained(process)
    written, read = process.stdout.match(/wrote (\d+) of (\d+)/)&.captures&.map(&:to_i) || flunk(process.output)

    assert_equal read + 1, written
  end
end
