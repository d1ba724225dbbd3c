# frozen_string_literal: true

require_relative "../test_helper"
require "logger"
require "stringio"
require "telekinesis/pipeline"

# Steps that a test makes of lambdas, and pipelines that end with the test.
module PipelineCase
  Pipeline = Telekinesis::Pipeline

  # Yields what `items` does.
  class Items < Pipeline::Source
    def initialize(items:)
      super()
      @items = items
    end

    def each(&) = @items.each(&)
  end

  # Calls `on` with each item, and then passes it on.
  class Tap < Pipeline::Destination
    def initialize(on: proc {})
      super()
      @on = on
    end

    def write(item)
      @on.call(item)
      push(item)
    end
  end

  # Holds every item until a flush, and then gives it to `into` and passes it on.
  class Buffer < Pipeline::Destination
    def initialize(into: [], on_flush: proc {}, on_finish: proc {})
      super()
      @into = into
      @on_flush = on_flush
      @on_finish = on_finish
      @held = []
    end

    def write(item) = @held << item

    def flush
      @on_flush.call
      @held.each { |item| push(item) }
      @into.concat(@held.slice!(0..))
    end

    def finish = @on_finish.call
  end

  def before_setup
    super
    Telekinesis::Logging.capture(Logger.new(@log = StringIO.new, level: :warn))
    defer { Telekinesis::Logging.reset }
  end

  def log = @log.string

  def items(items, *following) = { class: Items, params: { items: }, next: following }
  def tapping(*following, &on) = { class: Tap, params: { on: }.compact, next: following }
  def buffer(*following, **params) = { class: Buffer, params:, next: following }

  def start(steps)
    Pipeline.new(steps).start.tap do |pipeline|
      defer do
        pipeline.stop(timeout: 10)
      rescue Exception # rubocop:disable Lint/RescueException -- the test has seen it
        nil
      end
    end
  end

  # A queue that steps wait at, until it is closed.
  def gate = Queue.new.tap { |queue| defer { queue.close } }
end
