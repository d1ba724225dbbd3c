# frozen_string_literal: true

require_relative "pipeline_case"

class GraphTest < Minitest::Test
  include PipelineCase

  class Totals < Pipeline::Destination
    def write(_item); end
    def finish; end
  end

  class Mute < Pipeline::Destination; end

  def test_classes_and_options_may_be_strings
    seen = []
    start("in" => { "class" => "PipelineCase::Items", "params" => { "items" => [1] }, "next" => "out" },
          "out" => tapping { seen << _1 }).join

    assert_equal [1], seen
  end

  def test_a_wrong_shape_is_named
    assert_refused "cycle: a -> b -> a", in: items([], :a), a: tapping(:b), b: tapping(:a)
    assert_refused "cycle: a -> a", a: tapping(:a)
    assert_refused "step in: its next step nowhere is unknown", in: items([], :nowhere)
    assert_refused "step b: no source reaches it", in: items([], :a), a: tapping, b: tapping(:c), c: tapping
    assert_refused "step a: its next step in is a source", in: items([], :a), a: tapping(:in)
    assert_refused "step in: a source needs a next", in: items([])
    assert_refused "step in: next: must be", in: items([], :a, "a"), a: tapping
    assert_refused "same name", :a => tapping, "a" => tapping
    assert_refused "needs steps"
  end

  def test_a_wrong_step_is_named
    {
      { class: "Missing::Step" } => 'there is no class "Missing::Step"',
      { class: "lower" } => 'there is no class "lower"',
      { class: String } => "String must inherit from",
      { class: Mute } => "GraphTest::Mute must implement write",
      { class: Tap, param: {} } => "unknown option :param; did you mean :params?",
      { class: Tap, params: { colour: 1 } } => "unknown keyword: :colour",
      { class: Tap, queue_size: 0 } => "queue_size: must be",
      { class: Pipeline::KinesisDestination } => "stream: is required",
      { class: Pipeline::KinesisDestination, params: { stream: "s", on_full: :reject } } => "on_full: :reject would",
      {} => "class: is required"
    }.each { |step, message| assert_refused "step out: #{message}", in: items([], :out), out: step }
  end

  def test_finish_without_flush_is_refused_only_after_a_kinesis_source
    assert_refused "step sum: GraphTest::Totals has finish but no flush, so it may still hold items when step raw " \
                   "checkpoints. Define flush", raw: raw, between: tapping(:sum), sum: { class: Totals }
    assert Pipeline.new(raw:, between: tapping, other: items([], :sum), sum: { class: Totals })
  end

  def test_options_that_checkpoint_early_are_refused
    assert_refused "step raw: auto_checkpoint: would", raw: raw(auto_checkpoint: true), between: tapping
    assert_refused "step raw: dead_letter: would", raw: raw(options: { "dead_letter" => proc {} }), between: tapping
    assert_refused "step raw: checkpoint_every: must be", raw: raw(checkpoint_every: 0), between: tapping
  end

  private

  def raw(**more) = { class: Pipeline::KinesisSource, params: { stream: "s", app: "a", **more }, next: "between" }

  def assert_refused(message, steps = {})
    assert_includes assert_raises(ArgumentError) { Pipeline.new(steps) }.message, message
  end
end
