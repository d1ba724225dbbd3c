# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # A pipeline's description, checked before any step is made.
    #
    # @api private
    class Graph
      RULES = {
        class: Options.rule("a class or its name", default: :required) do |given|
          given if given.is_a?(Class) || given.is_a?(String) || given.is_a?(Symbol)
        end,
        params: Options.rule("a Hash", default: {}.freeze) do |given|
          Options.symbolize(given) if given.respond_to?(:to_hash)
        end,
        next: Options.rule("a step's name, or an Array of different names", default: [].freeze) do |given|
          names = Array(given).map { |name| name.to_sym if name.respond_to?(:to_sym) }
          names if names.all? && names.uniq == names
        end,
        queue_size: Options.integer(1.., default: 4000)
      }.freeze

      # `feeders` counts the steps whose `next` names this one.
      Step = Struct.new(:name, :type, :params, :next, :queue_size, :feeders, keyword_init: true) do
        def source? = type < Source
        def implements?(name) = type.method_defined?(name) || type.private_method_defined?(name)

        def instantiate
          type.new(**params)
        rescue StandardError => e
          raise StepError.tag(e, name)
        end
      end

      def initialize(description)
        @by_name = Options.symbolize(description).to_h { |name, options| [name, parse(name, options)] }
        raise ArgumentError, "two steps have the same name" if @by_name.size < description.to_hash.size
        raise ArgumentError, "a pipeline needs steps" if @by_name.empty?

        steps.each { |step| link(step) }
        reached_from(@by_name.keys)
        steps.each { |step| step.source? ? check_source(step) : check_destination(step) }
      end

      def steps = @by_name.values

      # @return [Array<Symbol>] each after all that feed it
      def downstream_of(step) = reached_from(step.next)

      private

      def parse(name, options)
        options = Options.parse(options, RULES)
        Step.new(name:, type: resolve(options.delete(:class)), feeders: 0, **options)
      rescue ArgumentError => e
        raise StepError.tag(e, name)
      end

      def resolve(given)
        type = given.is_a?(Class) ? given : look_up(given.to_s)
        return type if type.is_a?(Class) && (type < Source || type < Destination)

        raise ArgumentError, "#{given} must inherit from #{Source} or #{Destination}"
      end

      def look_up(name)
        return Object.const_get(name) if name.match?(/\A(::)?[A-Z]\w*(::[A-Z]\w*)*\z/) && Object.const_defined?(name)

        raise ArgumentError, "there is no class #{name.inspect}"
      end

      def link(step)
        step.next.each do |name|
          following = @by_name[name]
          refuse(step, "its next step #{name} is unknown; there are #{@by_name.keys.join(", ")}") unless following
          refuse(step, "its next step #{name} is a source, which takes no items") if following.source?
          following.feeders += 1
        end
      end

      # Depth first: a step is complete after all that it feeds, so the reverse of that order has it before them.
      # It raises on a cycle.
      def reached_from(names)
        complete = {}
        visit = lambda do |name, path|
          start = path.index(name)
          raise ArgumentError, "steps form a cycle: #{[*path.drop(start), name].join(" -> ")}" if start

          @by_name[name].next.each { |other| visit.call(other, [*path, name]) } unless complete[name]
          complete[name] = true
        end
        names.each { |name| visit.call(name, []) }
        complete.keys.reverse
      end

      def check_source(step)
        refuse(step, "#{step.type} must implement each") unless step.type.method_defined?(:each)
        refuse(step, "a source needs a next: step") if step.next.empty?
        downstream_of(step).each { |name| check_flush(@by_name[name], step) } if step.type <= KinesisSource
      end

      def check_destination(step)
        refuse(step, "#{step.type} must implement write(item)") unless step.type.method_defined?(:write)
        refuse(step, "no source reaches it; name it in another step's next:") if step.feeders.zero?
      end

      def check_flush(step, source)
        return if step.implements?(:flush) || !step.implements?(:finish)

        refuse(step, "#{step.type} has finish but no flush, so it may still hold items when step #{source.name} " \
                     "checkpoints. Define flush to write out or push on what it holds, or as an empty method if it " \
                     "holds nothing")
      end

      def refuse(step, reason) = raise(StepError.tag(ArgumentError.new(reason), step.name))
    end
  end
end
