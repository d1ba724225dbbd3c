# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # Added to the error that a step raised, which keeps its class and its backtrace.
    module StepError
      # @return [Symbol] the step's name
      def step = @telekinesis_step

      # @api private
      def self.tag(error, step)
        error = error.dup if error.frozen?
        error.extend(self).tap { error.instance_variable_set(:@telekinesis_step, step) }
      end

      def message = "step #{step}: #{super}"
    end

    # Unwinds a step that is to go no further. A step's own `rescue => e` lets it pass.
    #
    # @api private
    class Halt < Exception # rubocop:disable Lint/InheritException
      def initialize(message = "the pipeline has stopped") = super
    end
  end
end
