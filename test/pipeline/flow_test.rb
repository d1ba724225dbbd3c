# frozen_string_literal: true

require_relative "pipeline_case"
require "timeout"

class FlowTest < Minitest::Test
  include PipelineCase

  class Pairs < Pipeline::Source
    def each = yield("key", "value")
  end

  class Polite < Pipeline::Source
    def initialize(queue:)
      super()
      @queue = queue
    end

    def each
      yield :first
      @queue.pop
      yield :last
    end

    def stop = @queue.close
  end

  def test_any_object_is_an_item_and_order_is_kept
    sent = [nil, false, :flush, :finish, [], [1, 2], { a: 1 }, BasicObject.new, *1..20_000]
    seen = []
    pipeline = start(in: items(sent, :a), a: tapping(:b), b: tapping { |item| seen << item }).join

    assert_equal sent.map(&:__id__), seen.map(&:__id__)
    assert_equal(%i[in a b].to_h { [_1, { count: sent.size, queue_depth: 0 }] }, pipeline.stats)
  end

  def test_two_yielded_values_are_a_pair
    start(in: { class: Pairs, next: "out" }, out: buffer(into: seen = [])).join

    assert_equal [%w[key value]], seen
  end

  def test_a_step_finishes_once_and_after_all_that_feed_it
    seen = []
    totals = []
    start(low: items(1..5000, :left, :right), high: items(5001..6000, :right, :out), left: buffer(:out),
          right: tapping(:out), out: buffer(into: seen, on_finish: -> { totals << seen.size })).join

    assert_equal [12_000], totals
    assert_equal((1..6000).to_h { [_1, 2] }, seen.tally)
  end

  def test_the_smallest_queues_lose_no_wake_up
    sources = (0..3).to_h { ["in#{_1}", items(1..2000, :a)] }
    start(**sources, a: { **tapping(:b) { Thread.pass if (_1 % 7).zero? }, queue_size: 1 },
                     b: { **buffer(into: seen = []), queue_size: 1 }).join

    assert_equal 8000, seen.size
  end

  def test_a_lone_item_is_not_kept_waiting_for_company
    input = Queue.new
    output = Queue.new
    source = Enumerator.new { |out| loop { out << input.pop } }
    start(in: items(source, :a), a: tapping(:b), b: tapping { output << _1 })

    50.times { |item| assert_equal item, Timeout.timeout(60) { (input << item) && output.pop } }
  end

  def test_a_stalled_step_holds_the_source_back
    held = gate
    pipeline = start(in: items(1.., :a), a: { **tapping(:b), queue_size: 50 },
                     b: { **tapping { held.pop if _1 == 10_000 }, queue_size: 20 })
    wait_until { held.num_waiting == 1 && step_threads.all?(&:stop?) }
    stats = pipeline.stats

    assert_equal 9999, stats.dig(:b, :count)
    assert_includes 2..21, stats.dig(:b, :queue_depth)
    assert_operator stats.dig(:in, :count), :<=, 10_000 + 50 + 20
  ensure
    held.close
  end

  def test_the_queue_of_a_slow_step_stays_short
    pipeline = start(in: items(1.., :slow), slow: tapping { sleep 0.05 })
    wait_until { pipeline.stats.dig(:slow, :count) > 16 }

    assert_operator pipeline.stats.dig(:slow, :queue_depth), :<=, 11
  end

  def test_stop_drains_every_branch_and_finishes
    left, right, finished = Array.new(3) { [] }
    pipeline = start(in: items(1.., :left, :right), left: buffer(into: left, on_finish: -> { finished << :left }),
                     right: buffer(into: right, on_finish: -> { finished << :right }))
    wait_until { pipeline.stats.dig(:in, :count) > 10_000 }
    count = pipeline.stop.stats.dig(:in, :count)

    assert_equal [[*1..count]] * 2, [left, right]
    assert_equal %i[left right], finished.sort
  end

  def test_stop_interrupts_a_source_once_and_lets_it_clean_up
    [-> { sleep }, -> {}].each do |pause|
      cleaned = false
      source = Enumerator.new do |out|
        loop { (out << 1) && pause.call }
      ensure
        sleep 0.01
        cleaned = true
      end
      pipeline = start(in: items(source, :out), out: tapping)
      wait_until { pipeline.stats.dig(:out, :count).positive? }
      pipeline.stop

      assert cleaned
    end
  end

  def test_a_source_with_stop_ends_by_itself
    start(in: { class: Polite, params: { queue: Queue.new }, next: "out" }, out: buffer(into: seen = [])).stop

    assert_equal %i[first last], seen
  end

  def test_a_step_may_ask_for_the_stop
    pipeline = Pipeline.new(in: items(1.., :out), out: tapping { pipeline.stop if _1 == 100 })

    assert_operator pipeline.start.join.stats.dig(:out, :count), :>=, 100
  end

  def test_it_starts_once_and_cannot_be_joined_before
    pipeline = Pipeline.new(in: items([], :out), out: tapping)

    assert_raises(Telekinesis::Error) { pipeline.join }
    pipeline.start.join
    assert_raises(Telekinesis::Error) { pipeline.start }
  end

  def test_a_failure_anywhere_ends_every_step_and_names_its_own
    failing = {
      in: items(Enumerator.new { |out| 1.step { _1 == 9000 ? raise(IOError, "no") : out << _1 } }, :a),
      a: tapping(:b) { raise IOError, "no" if _1 == 9000 },
      b: tapping(:out) { raise IOError, "no" if _1 == 9000 }
    }
    failing.each do |name, step|
      finished = false
      sound = { in: items(1.., :a), a: tapping(:b), b: tapping(:out), idle: items(Enumerator.new { sleep }, :out),
                out: buffer(on_finish: -> { finished = true }) }
      pipeline = start(sound.merge(name => step))
      error = assert_raises(IOError) { pipeline.join }

      assert_equal ["step #{name}: no", name, false], [error.message, error.step, finished]
      assert_includes error.backtrace.first, __FILE__
      assert_includes log, "IOError: step #{name}: no"
      wait_until { step_threads.empty? }
    end
  end

  def test_failures_of_other_kinds
    {
      buffer(on_flush: -> { raise NotImplementedError, "flush" }) => "step out: flush",
      buffer(on_finish: -> { raise StopIteration, "finish" }) => "step out: finish",
      tapping { raise KeyError.new("frozen").freeze } => "step out: frozen",
      tapping { Thread.exit } => "step out: its thread was killed"
    }.each do |step, message|
      assert_equal message, assert_raises(Pipeline::StepError) { start(in: items([1], :out), out: step).join }.message
    end
  end

  def test_a_stop_that_runs_out_of_time_names_the_step_and_ends_it
    held = gate
    pipeline = start(in: items([1], :out), out: tapping { held.pop })
    wait_until { held.num_waiting == 1 }

    assert_match(/did not drain in 0.1 s; unfinished steps: .*out/,
                 assert_raises(Telekinesis::Error) { pipeline.stop(timeout: 0.1) }.message)
    wait_until { step_threads.empty? }
  end

  private

  def step_threads = Thread.list.select { _1.name&.start_with?("telekinesis-step") }
end
