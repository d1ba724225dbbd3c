# frozen_string_literal: true

require_relative "../test_helper"
require "logger"
require "stringio"

class EventsTest < Minitest::Test
  PAGE = DocPage.new("docs/observability.md")
  SETUP = <<~RUBY
    require "telekinesis/testing"
    kinesis = Telekinesis::Testing::Backend.new.tap { _1.create_stream("events") }
    producer = Telekinesis::Producer::SyncProducer.create(stream: "events", endpoint: kinesis)
  RUBY
  # Counts the events that cross from Rust.
  COUNT = <<~RUBY
    $built = 0
    Telekinesis::Events.singleton_class.prepend(Module.new { def publish(**) = ($built += 1) && super })
    put = -> { $built = 0; producer.put("key", "value"); kinesis.settle; p $built }
  RUBY

  def setup
    Telekinesis::Logging.capture(Logger.new(@log = StringIO.new, level: :error))
    defer { Telekinesis::Logging.reset }
    @kinesis = Telekinesis::Testing::Backend.new
    @kinesis.create_stream("events")
  end

  def test_the_names_are_those_of_the_core_and_of_the_docs
    core = File.read(File.join(DocPage::ROOT, "ext/core/src/events.rs"))[/^pub enum Event \{.*?^\}/m]
    names = core.scan(/rename = "(.+)"/).flatten

    assert_equal core.scan(/^    [A-Z]\w*/).size, names.size
    assert_equal names, Telekinesis::Events::NAMES
    assert_equal names, documented.keys
  end

  def test_every_event_is_published_with_its_documented_payload
    events = listen
    put
    producer = Telekinesis::Producer::SyncProducer.create(stream: "events", endpoint: @kinesis, retries: 1)
    @kinesis.throttle("events") { producer.put_all("key" => "value") }
    @kinesis.drain("events", app: "app", log_warning_for_task_after_millis: 1) do
      Telekinesis::Consumer::Block.new { wait_until { events.any? { |event| event.name == "consumer.stall" } } }
    end
    assert_raises(IOError) { @kinesis.drain("events") { Telekinesis::Consumer::Block.new { raise IOError } } }

    assert_equal(documented, events.to_h { [_1.name, _1.payload.keys.map(&:to_s)] })
    assert(events.all? { _1.frozen? && _1.payload.frozen? && _1.payload[:stream] == "events" })
    assert_equal ["app", 1], events.find { _1.name == "consumer.batch" }.payload.values_at(:app, :records)
  end

  def test_a_name_a_symbol_or_a_regexp_chooses_the_events
    heard = ["producer.batch", :"producer.batch", /\Aproducer/, /consumer/].map { listen(_1) }
    put

    assert_equal [1, 1, 1, 0], heard.map(&:size)
    assert_match(/there are producer.batch/, assert_raises(ArgumentError) { listen("producer") }.message)
    assert_raises(ArgumentError) { Telekinesis.subscribe }
  end

  def test_unsubscribe_comes_after_the_events_so_far_even_from_a_listener
    counts = [0, 0]
    outer = Telekinesis.subscribe { counts[0] += 1 }
    once = Telekinesis.subscribe { (counts[1] += 1) && once.unsubscribe }
    2.times { @kinesis.put("events", "key", "value") }
    outer.unsubscribe
    put

    assert_equal [2, 1], counts
  end

  def test_a_listener_that_fails_in_any_way_harms_nothing
    failures = [-> { raise "bad\n\xff".b }, -> { raise NotImplementedError }, -> { exit }, -> { throw :away },
                -> { raise StopIteration }, -> { Thread.exit }, -> {}]
    before = listen
    listen { failures.shift.call }
    after = listen
    7.times { put }
    wait_until { after.size == 6 }

    assert_equal [7, 7], [before.size, @kinesis.records("events").size]
    assert_equal 5, @log.string.scan("a listener to producer.batch raised").size
  end

  def test_a_stuck_listener_holds_up_no_producer_and_the_loss_is_told
    Telekinesis::Logging.capture(Logger.new(@log, level: :warn))
    held = Queue.new
    events = listen { held.pop }
    producer = Telekinesis::Producer::SyncProducer.create(stream: "events", endpoint: @kinesis, send_size: 1)

    assert_empty producer.put_all(Array.new(10_100) { [_1, "value"] })
    held.close
    dropped = wait_until { @log.string[/dropped (\d+) log lines and events/, 1] }

    assert_equal 10_100, events.size + dropped.to_i
  ensure
    held.close
  end

  def test_nothing_is_built_unless_somebody_listens
    assert_prints "0\n1\n0\n",
                  "#{SETUP}#{COUNT}put.call; s = Telekinesis.subscribe {}; put.call; s.unsubscribe; put.call"
  end

  def test_a_forked_child_has_its_own_events
    assert_prints "parent\nchild\n", <<~RUBY
      #{SETUP}
      who = "parent"
      Telekinesis.subscribe { puts who }
      producer.put("key", "value") && kinesis.settle
      Process.wait(fork { who = "child"; producer.put("key", "value") })
    RUBY
  end

  def test_active_support_in_either_order_costs_nothing_without_a_subscriber
    needs_gem "activesupport"
    load = "require 'active_support'; require 'active_support/notifications'\n"
    check = <<~RUBY
      notifications = ActiveSupport::Notifications
      notifications.subscribe("sql.active_record") {}
      put.call
      notifications.subscribed(proc { |event| puts event.name }, /telekinesis/) { producer.put("key", "value") }
      put.call
      notifications.subscribe("producer.batch.telekinesis") { raise "broken" }
      Telekinesis::Logging.disable
      2.times { put.call }
    RUBY
    [load + SETUP, SETUP + load].each { assert_prints "0\nproducer.batch.telekinesis\n0\n1\n1\n", _1 + COUNT + check }
  end

  def test_active_support_is_noticed_by_a_client_that_already_runs
    needs_gem "activesupport"

    assert_prints "heard\n", <<~RUBY
      #{SETUP}
      producer.put("key", "value")
      require "active_support"
      heard = false
      ActiveSupport::Notifications.subscribe(/telekinesis/) { heard = true }
      producer.put("key", "value") && sleep(0.05) until heard
      puts "heard"
    RUBY
  end

  def test_the_docs
    needs_gem "activesupport"
    process = run_ruby(<<~RUBY)
      require "active_support"
      #{SETUP}#{PAGE.source}
      producer.put("key", "value")
      kinesis.drain("events") { Telekinesis::Consumer::BaseProcessor.new }
    RUBY

    ["sent 1 to events", "telekinesis: took shardId", "000 is 0 ms behind"].each { assert_includes process.output, _1 }
  end

  private

  def put = @kinesis.put("events", "key", "value") && @kinesis.settle

  def listen(pattern = nil)
    events = []
    subscription = Telekinesis.subscribe(pattern) { |event| (events << event) && block_given? && yield }
    defer { subscription.unsubscribe }
    events
  end

  def documented
    PAGE.text.scan(/^\| `((?:producer|consumer)\.\w+)` \|([^|]+)/).to_h.transform_values { _1.scan(/\w+/) }
  end

  def assert_prints(expected, source) = assert_equal(expected, run_ruby(source).output)
end
