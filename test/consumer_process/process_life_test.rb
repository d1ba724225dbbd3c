# frozen_string_literal: true

require_relative "../test_helper"

# Signals, exit, fork and GC, with each worker in a process of its own and talking HTTP.
class ProcessLifeTest < Minitest::Test
  # It checkpoints only in shutdown, and prints each call.
  PROGRAM = <<~'RUBY'
    require "telekinesis"
    class Processor
      def init(_) = puts("init") || during(:init)
      def process_records(input) = puts("got #{input.records.map(&:data).join(",")}") || during(:process_records)
      def shutdown(input) = puts("shutdown #{input.shutdown_reason}") || input.checkpointer.checkpoint
      def during(_) = nil
    end
    def new_worker(**options)
      Telekinesis::Consumer::KCL.new(stream: ARGV[0], app: ARGV[0], kinesis_endpoint: ARGV[1], dynamodb_endpoint: ARGV[2],
                                     initial_position_in_stream: "TRIM_HORIZON", **options) { Processor.new }
    end
  RUBY

  def setup
    @stream = kinesalite.create_stream
    @last = kinesalite.put_records(@stream, [%w[key one], %w[key two]]).last.fetch("SequenceNumber")
  end

  def program(source) = spawn_ruby("#{PROGRAM}\n#{source}", @stream, kinesalite.endpoint, dynalite.endpoint)

  def lease = dynalite.scan(@stream).first.transform_values { _1.values.first }

  def assert_stopped_cleanly(process, checkpoint: @last)
    process.wait

    assert_equal ["shutdown REQUESTED\n"], process.stdout.lines.grep(/^shutdown/), process.output
    assert_equal [checkpoint, nil], lease.values_at("checkpoint", "leaseOwner")
  end

  def test_term_and_int_let_the_batch_finish_and_checkpoint
    %w[TERM INT].each do |signal|
      setup
      process = program("class Processor; def during(call) = call == :init || $stdin.gets; end; new_worker.run")
      process.wait_for("got one,two")
      process.signal(signal)
      assert_stopped_cleanly(process)

      assert_equal signal, Signal.signame(process.status.termsig)
    end
  end

  def test_a_repeated_term_still_lets_the_batch_finish
    process = program(<<~RUBY)
      class Processor; def during(call) = call == :init || $stdin.gets; end
      TracePoint.new(:raise) { puts "interrupted" if Thread.current == Thread.main }.enable
      new_worker.run
    RUBY
    process.wait_for("got one,two")
    wait_until { process.signal("TERM") && sleep(0.1) && process.stdout.scan("interrupted").size > 2 }
    assert_stopped_cleanly(process)
  end

  def test_term_during_init
    process = program(<<~RUBY)
      class Processor; def during(_) = $stdin.gets; end
      worker = new_worker
      trap("TERM") { puts "asked \#{worker.shutdown.inspect}" }
      worker.run
    RUBY
    process.wait_for("init")
    process.signal("TERM")
    process.wait_for("asked nil")
    assert_stopped_cleanly(process, checkpoint: "TRIM_HORIZON")

    assert_predicate process, :success?
  end

  def test_a_second_interrupt_gives_up_on_a_hung_batch
    process = program(<<~RUBY)
      class Processor; def during(call) = call == :init || sleep; end
      new_worker(shutdown_grace_millis: 3_600_000).run
    RUBY
    process.wait_for("got one,two")
    wait_until { !process.running? || (process.signal("INT") && sleep(0.2) && false) }

    assert_equal "TRIM_HORIZON", lease["checkpoint"]
  end

  def test_exit_timeout_and_kill_stop_a_worker_cleanly
    ["new_worker.run(true); GOT.pop",
     "new_worker.run(true).tap { GOT.pop }.kill.join; exit!",
     "main = Thread.current; Thread.new { GOT.pop; main.raise(IOError) }; (new_worker.run rescue exit!)"].each do |way|
      setup
      assert_stopped_cleanly(program(<<~RUBY))
        GOT = Queue.new
        class Processor; def during(call) = call == :init || GOT << true; end
        #{way}
      RUBY
    end
  end

  def test_the_lease_is_renewed_while_ruby_is_busy
    process = program(<<~RUBY)
      require "fiddle"
      pause = Fiddle::Function.new(Fiddle.dlopen(nil)["pause"], [], Fiddle::TYPE_INT, need_gvl: true)
      Processor.define_method(:during) { |call| loop { pause.call } if call == :process_records }
      new_worker(failover_time_millis: 1500).run
    RUBY
    process.wait_for("got one,two")
    counter = lease["leaseCounter"].to_i

    assert(wait_until { lease["leaseCounter"].to_i > counter + 3 })
  end

  def test_a_child_forked_in_a_processor_leaves_the_shard_to_its_parent
    assert_stopped_cleanly(process = program(<<~RUBY))
      class Processor
        def during(call)
          return if call == :init
          child = fork or return GC.start
          puts "child: \#{Process.wait2(child).last.exitstatus}"
          WORKER.shutdown
        end
      end
      (WORKER = new_worker).run
    RUBY
    assert_equal "init\ngot one,two\nchild: 0\nshutdown REQUESTED\n", process.output
  end

  def test_a_worker_made_before_a_fork_runs_in_the_child
    assert_stopped_cleanly(program(<<~RUBY))
      class Processor; def during(call) = call == :init || WORKER.shutdown; end
      WORKER = new_worker
      Telekinesis::Producer::SyncProducer.create(stream: ARGV[0], endpoint: ARGV[1]).put_all([])
      Process.wait(fork { WORKER.run })
    RUBY
  end

  def test_gc_stress_and_compaction
    assert_stopped_cleanly(process = program(<<~RUBY))
      class Processor
        def during(call)
          GC.compact
          GC.stress = call == :init
          WORKER.shutdown unless GC.stress
        end
      end
      (WORKER = new_worker).run
    RUBY
    assert_includes process.stdout, "got one,two"
  end
end
