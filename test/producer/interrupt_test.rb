# frozen_string_literal: true

require_relative "producer_case"

# Each call that can block, under each way that Ruby has of ending a wait or working around it.
class InterruptTest < ProducerCase
  # For producers whose server is silent, and whose buffer is full.
  CALLS = ["sync.put('a', 'b')", "sync.put_all(a: 'b')", "async.put('a', 'b')", "async.put_all(a: 'b')",
           "async.flush", "async.await(600)", "async.close(timeout: 600)"].freeze
  PRELUDE = <<~RUBY.freeze
    sync = Telekinesis::Producer::SyncProducer.create(OPTIONS.merge(request_timeout: 600))
    async = build(queue_size: 1, request_timeout: 600)
    async.put("key", "queued")
    calls = [#{CALLS.map { "-> { #{_1} }" }.join(", ")}]
  RUBY

  def test_timeout_and_kill_end_each_call_and_lose_nothing
    interrupters = ["Timeout.timeout(0.05) { call.call } rescue puts $!.class",
                    "thread = Thread.new(&call); sleep 0.01 until thread.stop?; puts thread.kill.join.class"]
    interrupters.zip(%w[Timeout::Error Thread]) do |interrupter, printed|
      interrupt_each("require 'timeout'; calls.each { |call| #{interrupter} }") do |script|
        assert_equal [printed] * CALLS.size, script.stdout.split.first(CALLS.size)
      end
    end
  end

  def test_ctrl_c_ends_each_call_while_another_thread_waits_too
    interrupt_each(<<~RUBY) { assert_equal CALLS.size, _1.stdout.scan("interrupted").size }
      Thread.new { async.flush }
      trap("INT", "DEFAULT")
      calls.each do |call|
        Thread.new { sleep 0.01 until Thread.main.stop?; Process.kill("INT", Process.pid) }
        call.call
      rescue Interrupt
        puts "interrupted"
      end
    RUBY
  end

  def test_blocked_calls_let_other_fibers_run
    server, gate = gated_server
    script = spawn_script(server, PRELUDE + <<~RUBY)
      require #{File.expand_path("../support/fiber_scheduler", __dir__).inspect}
      Fiber.set_scheduler(FiberScheduler.new)
      calls.each { |call| Fiber.schedule { call.call.then { puts "returned" } } }
      Fiber.schedule { puts "all are waiting" }
    RUBY
    script.wait_for("all are waiting")
    gate.close

    assert_predicate script, :success?, script.output
    assert_equal "all are waiting\n#{"returned\n" * CALLS.size}", script.stdout
  end

  def test_threads_killed_at_random_leave_the_ledger_whole
    producer = async_producer(server = fault_server, queue_size: 50, send_size: 10)
    numbers = Queue.new([*0...200_000])
    random = Random.new(1)
    40.times do
      thread = Thread.new { loop { random.rand(20).zero? ? producer.flush : producer.put_all([["k", numbers.pop]]) } }
      sleep random.rand(0.005)
      thread.kill.join
    end

    assert producer.close
    assert_equal [producer.stats[:accepted]] * 2, [server.accepted.size, server.accepted.uniq.size]
  end

  private

  def interrupt_each(source)
    server, gate = gated_server
    script = spawn_script(server, "#{PRELUDE}#{source}\nputs 'finished'")
    script.wait_for("finished")
    gate.close

    assert_predicate script, :success?, script.output
    assert_equal 1, values_at(server).count("queued")
    yield script
  end
end
