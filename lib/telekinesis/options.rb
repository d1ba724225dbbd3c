# frozen_string_literal: true

module Telekinesis
  # Checks the options of a producer or a consumer against a Hash of rules, one for each name.
  #
  # @api private
  module Options
    # Long enough to stand for "never", and short enough for any timer.
    LONGEST_SECONDS = 10 * 365 * 86_400
    LARGEST_INTEGER = (2**53) - 1

    # `convert` returns the value to use, or nil if the given one is wrong.
    Rule = Struct.new(:expected, :default, :convert)

    class << self
      # @return [Hash{Symbol => Object}] a value for every rule. An option given as nil has its default.
      def parse(given, rules)
        given = symbolize(given)
        given.each_key { |name| refuse_unknown(name, rules.keys) unless rules.key?(name) }
        rules.to_h { |name, rule| [name, value(name, given[name], rule)] }
      end

      def symbolize(given)
        raise ArgumentError, "options must be a Hash, not #{given.class}" unless given.respond_to?(:to_hash)

        given.to_hash.transform_keys { |name| name.to_s.to_sym }
      end

      # Checks one value, such as a method's argument.
      def value(name, given, rule)
        if given.nil?
          raise ArgumentError, "#{name}: is required, as #{rule.expected}" if rule.default == :required

          return rule.default
        end
        converted = rule.convert.call(given)
        raise ArgumentError, "#{name}: must be #{rule.expected}, not #{describe(given)}" if converted.nil?

        converted
      end

      # A flag or a properties file has no types, so the rule picks among the readings of the text.
      def from_text(text, rule)
        return text if rule.nil? || rule.convert.call(text)

        { "true" => true, "false" => false }.fetch(text.downcase) do
          Integer(text, 10, exception: false) || Float(text, exception: false) || text
        end
      end

      # @param default [Object] or `:required`
      def rule(expected, default: nil, &convert) = Rule.new(expected, default, convert).freeze

      def string(default: nil)
        rule("a non-empty String", default:) do |given|
          text = String.new(given.to_s, encoding: Encoding::UTF_8) if given.is_a?(String) || given.is_a?(Symbol)
          text.freeze if text&.valid_encoding? && !text.empty?
        end
      end

      def boolean(default: false) = rule("true or false", default:) { |given| given if [true, false].include?(given) }

      def integer(range, default: nil)
        bounds = range.end ? "from #{range.begin} to #{range.end}" : "of at least #{range.begin}"
        rule("an Integer #{bounds}", default:) do |given|
          [given, LARGEST_INTEGER].min if given.is_a?(Integer) && range.cover?(given)
        end
      end

      # Gives seconds, as a Float, for a number of seconds or milliseconds.
      #
      # @param default [Numeric, nil] in seconds
      def duration(unit = :seconds, default: nil, zero: true)
        rule("a #{zero ? "non-negative" : "positive"} number of #{unit}", default:) do |given|
          next unless given.is_a?(Numeric) && given.real? && (given.positive? || (zero && given.zero?))

          [given.to_f / (unit == :milliseconds ? 1000 : 1), LONGEST_SECONDS.to_f].min
        end
      end

      # Takes the choices as Strings or Symbols, in any case.
      def one_of(*choices, default: nil)
        rule(choices.map(&:inspect).join(" or "), default:) do |given|
          choices.find { |choice| choice.to_s.casecmp?(given.to_s) }
        end
      end

      private

      def refuse_unknown(name, known)
        require "did_you_mean/levenshtein"
        nearest = known.min_by { |other| DidYouMean::Levenshtein.distance(name.to_s[0, 100], other.to_s) }
        raise ArgumentError, "unknown option #{name.inspect}; did you mean #{nearest.inspect}?"
      end

      # Anything larger than a scalar may hold a secret.
      def describe(given)
        case given
        when Numeric, Symbol, true, false then given.inspect
        when String then given.bytesize <= 16 ? given.inspect : "that String"
        else "a #{given.class}"
        end
      end
    end
  end
end
