# frozen_string_literal: true

require_relative "producer_case"

class ExitTest < ProducerCase
  def test_the_buffer_is_flushed_however_the_program_ends
    { "" => 0, "exit 3" => 3, "raise 'oops'" => 1 }.each do |ending, status|
      script = spawn_script(server = fault_server, "build(send_every_ms: 600_000).put('key', 'value'); #{ending}")

      assert_equal [status, ["value"]], [script.status.exitstatus, values_at(server)]
    end
  end

  def test_term_drains_even_during_a_flush
    server, gate = gated_server
    script = spawn_script(server,
                          "producer = build(send_size: 1); producer.put_all([%w[k 1], %w[k 2]]); producer.flush")
    wait_until { server.requests.any? }
    script.signal("TERM")
    gate.close

    assert_equal [Signal.list["TERM"], %w[1 2]], [script.status.termsig, values_at(server)]
  end

  def test_a_trap_may_put_and_close
    script = spawn_script(server = fault_server, <<~RUBY)
      producer = build
      trap("TERM") { exit(producer.put("key", "value") && producer.close) }
      puts "ready"
      sleep
    RUBY
    script.wait_for("ready")
    script.signal("TERM")

    assert_equal [true, ["value"]], [script.success?, values_at(server)], script.output
  end

  def test_what_later_exit_hooks_put_is_flushed_too
    server = fault_server
    script = run_ruby(<<~RUBY, server.endpoint)
      at_exit { Thread.new { PRODUCER.put("key", "4") }.join }
      at_exit { PRODUCER.put_all("key" => "3") }
      require "telekinesis"
      at_exit { PRODUCER.put("key", "2") }
      PRODUCER = Telekinesis::Producer::AsyncProducer.create(stream: "events", endpoint: ARGV[0], send_every_ms: 1e6)
      PRODUCER.put("key", "1")
    RUBY

    assert_equal [true, %w[1 2 3 4]], [script.success?, values_at(server)], script.output
  end

  def test_consumers_stop_before_producers_flush
    run_script(server = fault_server, <<~RUBY)
      require "telekinesis/testing"
      kinesis = Telekinesis::Testing::Backend.new
      kinesis.create_stream("source")
      producer = build(send_every_ms: 600_000)
      started = Queue.new
      processor = Telekinesis::Consumer::BaseProcessor.new
      processor.define_singleton_method(:init) { |_| started << producer.put("key", "init") }
      processor.define_singleton_method(:shutdown) { |_| producer.put("key", "shutdown") }
      Telekinesis::Consumer::KCL.new(stream: "source", app: "app", endpoint: kinesis) { processor }.run(true)
      started.pop
    RUBY

    assert_equal %w[init shutdown], values_at(server)
  end

  def test_threads_that_keep_putting_neither_prevent_exit_nor_lose_what_was_accepted
    script = run_script(server = fault_server, <<~RUBY)
      producer = build(queue_size: 500)
      2.times do |key|
        Thread.new do
          (0..).each { |number| producer.put(key, number) ? $stdout.write("\#{key} \#{number}\\n") : break }
        ensure
          $stdout.write("late \#{key}\\n") if producer.put("late", key)
        end
      end
      sleep 0.01 until producer.stats[:confirmed] > 1000
    RUBY

    assert_empty script.stdout.lines.map(&:split) - server.accepted
  end

  def test_records_left_over_are_reported_and_fail_the_process
    { denying_server => "AccessDeniedException", hung_server => "ProducerClosed" }.each do |server, code|
      timeout = code == "ProducerClosed" ? 0.1 : DEADLINE
      script = spawn_script(server, "$VERBOSE = nil; build(close_timeout: #{timeout}).put('key', 'secret'); exit")

      assert_equal 1, script.status.exitstatus
      assert_match(/Could not deliver 1 record to stream events: #{code}.*DeliveryError/, script.stderr)
      refute_match(/secret/, script.stderr)
    end
  end

  def test_what_a_handler_or_an_exit_hook_takes_does_not_fail_the_process
    script = run_script(denying_server, <<~RUBY)
      handler = Telekinesis::Producer::NoopFailureHandler.new
      def handler.on_kinesis_error(_, pairs) = puts("handler took \#{pairs}")
      producer = build
      at_exit { producer.close rescue puts "hook took \#{$!.records.size}" }
      [producer, build(failure_handler: handler, send_every_ms: 600_000)].each { _1.put("key", "value") }
    RUBY

    assert_equal ["hook took 1", 'handler took [["key", "value"]]'], script.stdout.lines(chomp: true)
  end

  def test_a_handler_may_pass_records_to_another_producer_at_exit
    fallback = fault_server
    run_script(denying_server, <<~RUBY)
      FALLBACK = build(endpoint: #{fallback.endpoint.inspect})
      FALLBACK.put("key", "first")
      handler = Telekinesis::Producer::NoopFailureHandler.new
      def handler.on_kinesis_error(_, pairs) = FALLBACK.put_all(pairs)
      build(failure_handler: handler, send_every_ms: 600_000).put("key", "second")
    RUBY

    assert_equal %w[first second], values_at(fallback).sort
  end

  def test_a_handler_that_is_stuck_at_exit_fails_the_process
    script = spawn_script(denying_server, <<~RUBY)
      handler = Telekinesis::Producer::NoopFailureHandler.new
      def handler.on_kinesis_error(*) = sleep
      build(failure_handler: handler, close_timeout: 1).put("key", "value")
    RUBY

    assert_equal 1, script.status.exitstatus
    assert_match(/Could not deliver 1 record/, script.stderr)
  end

  def test_ctrl_c_ends_the_wait_at_exit_and_still_reports_the_loss
    server = hung_server
    script = spawn_script(server, "build(close_timeout: 600, send_every_ms: 600_000).put('key', 'value')")
    wait_until { server.requests.any? }
    script.signal("INT")

    refute_predicate script, :success?
    assert_match(/Could not deliver 1 record/, script.stderr)
  end

  def test_nothing_but_ctrl_c_ends_the_wait_at_exit
    { "" => Signal.list["TERM"], "trap('TERM') { exit }" => nil,
      "trap('TERM') { Thread.new { Thread.main.raise IOError } }" => nil }.each do |setup, termsig|
      server, gate = gated_server
      script = spawn_script(server, <<~RUBY)
        #{setup}
        TracePoint.new(:raise) { puts "interrupted" if Thread.current == Thread.main }.enable
        build(ordered: true, send_every_ms: 600_000).put_all([%w[k 1], %w[k 2]])
      RUBY
      wait_until { server.requests.any? }
      script.signal("TERM")
      script.wait_for("interrupted")
      gate.close

      assert_equal [termsig, %w[1 2]], [script.status.termsig, values_at(server)], script.output
    end
  end

  def test_a_trap_that_exits_during_the_wait_hides_no_loss
    gate = Queue.new
    server = fault_server { gate.pop || _1.fail_with("AccessDeniedException") }
    script = spawn_script(server, "trap('TERM') { exit puts('trapped').nil? }; build(send_every_ms: 1e6).put('k', 1)")
    wait_until { server.requests.any? }
    script.signal("TERM")
    script.wait_for("trapped")
    gate.close

    assert_equal 1, script.status.exitstatus
    assert_match(/Could not deliver 1 record/, script.stderr)
  end

  def test_a_listener_may_put_until_the_drain_and_is_then_refused
    script = run_script(server = fault_server, <<~RUBY)
      metrics = build(send_every_ms: 600_000)
      exiting = Queue.new
      at_exit { exiting.close }
      Telekinesis.subscribe("producer.batch") { exiting.pop || puts(metrics.put("key", "metric")) }
      Telekinesis::Producer::SyncProducer.create(OPTIONS).put("key", "event")
    RUBY

    assert_equal [%w[true false], %w[event metric]], [script.stdout.split, values_at(server)]
  end

  def test_a_producer_that_starts_as_the_last_hook_ends_accepts_nothing
    script = run_script(fault_server, <<~RUBY)
      require "logger"
      STARTING = Queue.new
      Telekinesis::Producer::SyncProducer.create(OPTIONS).put("key", "first")
      Telekinesis::Logging.capture(logger = Logger.new(nil))
      # A producer that starts asks for the level.
      def logger.debug? = (STARTING.close && (sleep 0.01 while Thread.main.alive?) if Thread.current.name == "late")
      producer = build
      Thread.new do
        Thread.current.name = "late"
        Thread.handle_interrupt(Object => :never) { p producer.put("key", "value") }
      end
      STARTING.pop
    RUBY

    assert_equal "false\n", script.stdout, script.output
  end

  def test_a_program_that_kills_every_other_thread_still_gets_credentials_for_the_drain
    run_script(server = fault_server, <<~RUBY)
      keys = Struct.new(:access_key_id, :secret_access_key).new("id", "secret")
      provider = Struct.new(:credentials).new(keys)
      build(credentials: provider, send_every_ms: 600_000).put("key", "value")
      others = Thread.list - [Thread.current]
      sleep 0.01 until others.all?(&:stop?)
      others.each(&:kill).each(&:join)
    RUBY

    assert_equal ["value"], values_at(server)
  end
end
