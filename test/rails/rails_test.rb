# frozen_string_literal: true

require_relative "../test_helper"
require "tmpdir"

# Each test boots test/rails/app, with the files of docs/rails.md added.
class RailsTest < Minitest::Test
  PAGE = DocPage.new("docs/rails.md")
  BOOT = <<~RUBY
    require "./config/environment"
    ActiveRecord::Migration.verbose = false
    ActiveRecord::Base.connection.migration_context.migrate
  RUBY
  IN_MEMORY = <<~RUBY
    kinesis = Telekinesis::Testing.backend = Telekinesis::Testing::Backend.new
    kinesis.create_stream("events", shards: 8)
  RUBY

  # Eight shards share five connections, which only the executor gives back.
  INTEGRATION = <<~'RUBY'
    class Current < ActiveSupport::CurrentAttributes; attribute :shard; end
    inside = Hash.new { |all, name| all[name] = [] }
    note = ->(name) { inside[name] |= [Rails.application.executor.active? == true && Visit.count >= 0] }
    names = []
    ActiveSupport::Notifications.subscribe(/\.telekinesis\z/) { |event| names |= [event.name] }

    processor = Class.new do
      define_method(:init) { note[:init]; Current.shard = 1 }
      define_method(:process_records) do |input|
        note[:process_records]
        inside[:reset] |= [Current.shard.nil?]
        raise "bad\e[2J" if input.records.any? { _1.text == "bad" }
      end
      define_method(:shutdown) { note[:shutdown] }
    end
    100.times { kinesis.put("events", _1, _1 == 50 ? "bad" : "good") }
    kinesis.drain("events", dead_letter: proc { note[:dead_letter] }) { processor.new }

    handler = Class.new(Telekinesis::Producer::NoopFailureHandler) { define_method(:on_kinesis_error) { |*| note[:handler] } }
    Telekinesis::Producer::AsyncProducer.create(stream: "absent", failure_handler: handler.new).tap { _1.put(1, 1) }.close

    require "telekinesis/pipeline"
    source = Class.new(Telekinesis::Pipeline::Source) { def each = yield(1) }
    step = Class.new(Telekinesis::Pipeline::Destination) { %i[write flush].each { |name| define_method(name) { |*| note[name] } } }
    Telekinesis::Pipeline.new(in: { class: source, next: "out" }, out: { class: step }).start.join

    Telekinesis::Logging.log(:debug, "too much")
    puts JSON.generate(inside:, names:, busy: ActiveRecord::Base.connection_pool.stat.values_at(:busy, :dead))
  RUBY

  # Any request that waited for Kinesis would wait for ever.
  REQUESTS = <<~'RUBY'
    visit = lambda do |number|
      response = Rack::MockRequest.new(Rails.application).post("/visits", params: { user: "é#{number}", path: "/é" })
      raise response.body unless response.status == 202
    end
    report = -> { puts "#{kinesis.records("events").size} sent, #{UnsentEvent.count} kept" }
    visit.call(0)
    report.call
    kinesis.outage do
      (1..3).each(&visit)
      Tracking::PRODUCER.flush
      report.call
      (4..5).each(&visit)
      Tracking::PRODUCER.close(timeout: 0)
      visit.call(6)
      report.call
    end
    UnsentEvent.resend
    report.call
    puts kinesis.records("events").map(&:partition_key).sort.join(" "), kinesis.records("events").map(&:text).uniq
  RUBY

  def setup
    needs_gem "railties", "activerecord", "sqlite3"
    @root = Dir.mktmpdir
    defer { FileUtils.remove_entry(@root) }
    FileUtils.cp_r(File.join(__dir__, "app/."), @root)
    PAGE.write_files(@root)
  end

  %w[rails telekinesis].each do |first|
    define_method("test_executor_logger_and_notifications_when_#{first}_is_loaded_first") do
      result = JSON.parse(run_in_app(IN_MEMORY + INTEGRATION, "LOAD_FIRST" => first))

      assert_equal %w[dead_letter flush handler init process_records reset shutdown write].to_h { [_1, [true]] },
                   result["inside"]
      assert_equal [1, 0], result["busy"]
      assert_empty %w[producer.batch consumer.batch consumer.error].map { "#{_1}.telekinesis" } - result["names"]
      assert_match(/INFO -- : telekinesis: took shardId/, log)
      assert_match(/ERROR -- : telekinesis: .*RuntimeError: bad\\e\[2J/, log)
      refute_match(/DEBUG -- : telekinesis/, log)
    end
  end

  def test_events_from_web_requests_outlast_an_outage
    assert_equal <<~TEXT, run_in_app(IN_MEMORY + REQUESTS)
      1 sent, 0 kept
      1 sent, 3 kept
      1 sent, 6 kept
      7 sent, 0 kept
      é0 é1 é2 é3 é4 é5 é6
      {"kind":"visit","path":"/é"}
    TEXT
  end

  def test_a_consumer_batches_into_the_database_through_a_rolling_deploy
    # It stays up to answer queries, which spares a boot for each.
    console = spawn_ruby("#{BOOT}puts 'ready'\n$stdin.each_line { puts eval(_1) }", chdir: @root)
    kinesalite.create_stream("events", shards: 2)
    put_visits(1..100)
    console.wait_for("ready")
    old = start_worker
    wait_until { log.scan("telekinesis: took").size == 2 }
    new = start_worker
    put_visits(101..200)
    wait_until { log.include?("(handed_off)") }
    put_visits(201..300)
    old.signal(:TERM)

    assert_predicate old, :success?, old.output
    put_visits(301..3000)
    last = kinesalite.last_sequence_numbers("events")
    wait_until { dynalite.checkpoints("visits") == last }
    new.signal(:TERM)
    console.stdin.puts '"#{Visit.count} rows, #{Visit.distinct.count(:path)} paths"' # rubocop:disable Lint/InterpolationCheck

    assert_predicate new, :success?, new.output
    assert_equal "3000 rows, 3000 paths", console.wait_for(/\d+ rows.*/)[0]
    assert_equal 3000, log.scan(%r{'/page/\d+'}).size, "a record was inserted twice"
  end

  private

  def log = File.exist?(path = File.join(@root, "log/development.log")) ? File.read(path, encoding: "UTF-8") : ""

  def run_in_app(source, env = {})
    File.write(File.join(@root, "script.rb"), BOOT + source)
    process = run_ruby("load 'script.rb'", env:, chdir: @root)

    assert_predicate process, :success?, process.output
    assert_empty process.stderr
    process.stdout
  end

  def start_worker
    arguments = PAGE.text[/^telekinesis (run .*)/, 1].split
    spawn_process(RbConfig.ruby, "-I", Subprocess::LIB, File.join(DocPage::ROOT, "exe/telekinesis"), *arguments,
                  env: emulator_env, chdir: @root)
  end

  def put_visits(numbers) = kinesalite.put_records("events", numbers.map { ["u#{_1}", %({"path":"/page/#{_1}"})] })
end
