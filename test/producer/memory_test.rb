# frozen_string_literal: true

require_relative "producer_case"

class MemoryTest < ProducerCase
  BUFFER = 16 * MIB
  # The first request loads the SDK's code, which is not growth.
  PRELUDE = <<~RUBY.freeze
    def resident = Integer(IO.popen(["ps", "-o", "rss=", "-p", Process.pid.to_s], &:read)) * 1024
    producer = build(max_buffer_bytes: #{BUFFER}, retry_interval: 0.2)
    producer.put("warm", "up") && producer.flush
    before = resident
  RUBY

  def test_a_server_that_refuses_everything_costs_at_most_twice_the_buffer_and_then_gets_it_all
    { 100 => :outage, 1000 => :throttling, 200_000 => :outage, MIB - 8 => :throttling }.each do |size, refusal|
      each_thread = (SOAK && size > 100 ? 1024 * MIB : 24 * MIB) / size / 8
      @refusal = refusal
      script = spawn_script(counting_server, PRELUDE + <<~RUBY)
        value = "x" * #{size}
        putter = ->(thread, key = +"") { #{each_thread}.times { producer.put(key.replace("\#{_1 * 8 + thread}"), value) } }
        threads = Array.new(8) { |thread| Thread.new { putter.call(thread) } }
        sleep 0.05 until threads.all?(&:stop?) && producer.stats[:requests] > #{SOAK ? 200 : 30}
        puts "grew \#{resident - before}"
        threads.each(&:join)
      RUBY
      growth = script.wait_for(/grew (-?\d+)/)[1].to_i
      @refusal = nil

      assert_predicate script.wait(timeout: 900), :success?, script.output
      assert_equal "\1" * (each_thread * 8), @arrivals
      assert_growth "#{size} B records, #{refusal}", growth, 2 * BUFFER
    end
  end

  def test_memory_is_flat_over_many_records
    rounds = SOAK ? 100 : 10
    script = spawn_script(counting_server, PRELUDE + <<~RUBY)
      value = "x" * 100
      #{rounds}.times do |round|
        100_000.times { producer.put(round * 100_000 + _1, value) }
        before = resident if round == #{rounds / 3}
      end
      puts resident - before
    RUBY

    assert_predicate script.wait(timeout: 900), :success?, script.output
    assert_equal "\1" * (rounds * 100_000), @arrivals
    assert_growth "the last two thirds of #{rounds * 100_000} records", script.stdout.to_i, BUFFER
  end

  def test_a_few_stuck_records_do_not_pin_the_memory_of_their_neighbours
    server = counting_server { _1.hang if _1.raw_body.include?("stuck") }
    script = run_script(server, PRELUDE + <<~RUBY)
      producer = build(max_buffer_bytes: #{BUFFER}, request_timeout: 600, send_every_ms: 0)
      producer.put("stuck", "first") && producer.flush(timeout: 0.5)
      value = "x" * 2000
      100_000.times { producer.put(_1 % 100 == 0 ? "stuck" : _1, value) }
      puts resident - before
      exit!(true)
    RUBY

    assert_growth "200 MB past a stuck key", script.stdout.to_i, 3 * BUFFER
  end

  def test_a_producer_that_is_no_longer_referenced_delivers_and_then_ends
    run_script(server = fault_server, <<~RUBY)
      handler = Telekinesis::Producer::NoopFailureHandler.new
      Thread.new { 20.times { build(failure_handler: handler, send_every_ms: 600_000).put("key", _1) } }.join
      # The stack is scanned conservatively, so a few may stay.
      until Thread.list.count { _1.name == "telekinesis-failures" } < 5
        GC.start
        sleep 0.02
      end
    RUBY

    assert_equal [*0...20], values_at(server).map(&:to_i).sort
  end

  def test_gc_stress_and_compaction
    server = fault_server { |request| request.fail_entries("Refused") { _1.key == "bad" } }
    script = run_script(server, <<~RUBY)
      handler = Telekinesis::Producer::NoopFailureHandler.new
      def handler.on_record_failure(failures) = puts(failures.dig(0, 1))
      producers = [build(failure_handler: handler), build(on_full: :reject)]
      sync = Telekinesis::Producer::SyncProducer.create(OPTIONS)
      lazy = Class.new { def to_s = "made " * 2 }.new
      [-> { GC.compact }, -> { GC.stress = 1 }].each do |disturb|
        producers.each { Thread.new(_1) { |producer| producer.put(:good, 1) }.join }
        disturb.call
        producers.each { |producer| producer.put_all(good: lazy, bad: lazy) && producer.flush rescue puts $!.records[0][1] }
        puts sync.put_all(good: lazy, bad: lazy).dig(0, 1)
      end
      GC.stress = false
    RUBY

    assert_equal [["made made "] * 6, { "1" => 4, "made made " => 6 }],
                 [script.stdout.lines(chomp: true), values_at(server).tally]
  end

  private

  def assert_growth(what, bytes, limit)
    puts "#{what}: grew by #{bytes.fdiv(MIB).round(1)} MiB" if SOAK
    assert_operator bytes, :<=, limit, what
  end

  # Counts the arrivals of each numeric key in a byte of @arrivals, without parsing JSON.
  def counting_server(&fault)
    @arrivals = "".b
    lock = Mutex.new
    fault_server(record: false) do |request|
      fault&.call(request)
      next if request.answered?

      keys = request.raw_body.scan(/"PartitionKey":"(\w+)"/).flatten
      case (@refusal unless keys == ["warm"])
      when :outage then request.fail_with("ServiceUnavailable", status: 503)
      when :throttling then reply_to_each(request, keys, ErrorCode: THROTTLED)
      else
        lock.synchronize { keys.each { count_arrival(_1.to_i) unless _1 == "warm" } }
        reply_to_each(request, keys, ShardId: "shard", SequenceNumber: "1")
      end
    end
  end

  def reply_to_each(request, keys, outcome)
    request.reply(%({"Records":[#{Array.new(keys.size, JSON.generate(outcome)).join(",")}]}))
  end

  def count_arrival(number)
    @arrivals << ("\0" * (number + 1 - @arrivals.bytesize)) if number >= @arrivals.bytesize
    @arrivals.setbyte(number, @arrivals.getbyte(number) + 1)
  end
end
