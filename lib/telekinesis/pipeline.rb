# frozen_string_literal: true

require_relative "../telekinesis"
require_relative "pipeline/errors"
require_relative "pipeline/source"
require_relative "pipeline/destination"
require_relative "pipeline/shard_feed"
require_relative "pipeline/kinesis_source"
require_relative "pipeline/kinesis_destination"
require_relative "pipeline/graph"
require_relative "pipeline/inbox"
require_relative "pipeline/branches"
require_relative "pipeline/source_runner"
require_relative "pipeline/destination_runner"
require_relative "pipeline/supervisor"

module Telekinesis
  # Steps that pass items on through sized queues, each on a thread of its own. A {KinesisSource} checkpoints a record
  # only when every step after it has handled and flushed all that came of it.
  #
  # @example
  #   pipeline = Telekinesis::Pipeline.new(
  #     raw: { class: Telekinesis::Pipeline::KinesisSource, params: { stream: "raw", app: "etl" }, next: ["load"] },
  #     load: { class: "Load" }
  #   )
  #   pipeline.start.join
  class Pipeline
    TIMEOUT = Options.duration
    private_constant :TIMEOUT

    # Makes the steps, and starts no thread.
    #
    # @param steps [Hash] for each step's name, its `class:` and perhaps `params:`, `next:` and `queue_size:`
    # @raise [ArgumentError] naming a cycle, an unknown step or class, or a step that no source reaches
    def initialize(steps = {})
      graph = Graph.new(steps)
      @inboxes = graph.steps.reject(&:source?).to_h { |step| [step.name, Inbox.new(step.queue_size, step.feeders)] }
      @runners = graph.steps.to_h { |step| [step.name, build(step, graph)] }
      @supervisor = Supervisor.new(@runners)
    end

    # Returns at once.
    #
    # @return [self]
    def start
      @supervisor.start
      self
    end

    # Waits until the sources have ended and every step has finished. Ctrl-C, TERM or any other interrupt stops the
    # pipeline cleanly first.
    #
    # @return [self]
    # @raise [StepError] what a step raised
    def join
      @supervisor.join
      self
    end

    # Ends the sources, lets the steps drain, checkpoints and calls `finish`. From a trap or a step it only asks,
    # and returns at once.
    #
    # @param timeout [Numeric, nil] seconds, after which the pipeline fails
    # @return [self]
    # @raise [StepError] as {#join} does
    def stop(timeout: nil)
      @supervisor.stop(Options.value(:timeout, timeout, TIMEOUT))
      @supervisor.can_wait? ? join : self
    end

    # @return [Hash{Symbol => Hash}] for each step, the `count` of items that it has yielded or written, and the
    #   `queue_depth` of those that it has yet to write
    def stats = @runners.transform_values { |runner| { count: runner.count, queue_depth: runner.queue_depth } }

    def inspect = "#<#{self.class} #{@runners.keys.join(", ")}>"

    private

    def build(step, graph)
      instance = step.instantiate
      next_inboxes = @inboxes.fetch_values(*step.next)
      return DestinationRunner.new(instance, @inboxes.fetch(step.name), next_inboxes) unless step.source?

      instance.checkpoint_after(barrier(graph.downstream_of(step))) if instance.is_a?(KinesisSource)
      SourceRunner.new(instance, next_inboxes)
    end

    # Each step is asked after all that feed it, so what they pushed on as they flushed is in its queue by then.
    def barrier(names) = -> { @inboxes.fetch_values(*names).each(&:await_flush) }
  end
end
