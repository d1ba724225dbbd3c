# frozen_string_literal: true

module Telekinesis
  # What producers and consumers announce. See {Telekinesis.subscribe}.
  module Events
    NAMES = %w[
      producer.batch producer.retry producer.failure
      consumer.lease_gained consumer.lease_lost consumer.batch consumer.checkpoint consumer.error consumer.stall
    ].freeze

    # One of {NAMES}, and a Hash with symbol keys.
    Event = Struct.new(:name, :payload)

    # One listener, until it unsubscribes.
    class Subscription
      def initialize(names, listener)
        @names = names
        @listener = listener
      end

      def unsubscribe = Events.unsubscribe(self)

      # @api private
      def hear(event)
        @listener.call(event) if @names.include?(event.name)
      rescue Exception => e # rubocop:disable Lint/RescueException -- the thread serves every listener
        Logging.log(:error, "a listener to #{event.name} raised #{e.class}: #{e.message}", backtrace: e.backtrace)
      end
    end

    @subscriptions = []

    class << self
      # @api private
      def subscribe(pattern, &listener)
        raise ArgumentError, "subscribe needs a block" unless listener

        pattern = pattern.to_s if pattern.is_a?(Symbol)
        names = NAMES.grep(pattern || String)
        raise ArgumentError, "no event matches #{pattern.inspect}; there are #{NAMES.join(", ")}" if names.empty?

        Subscription.new(names, listener).tap do |subscription|
          @subscriptions << subscription
          Native.listening = true
        end
      end

      # @api private
      def unsubscribe(subscription)
        Reporter.flush
        @subscriptions.delete(subscription)
        Native.listening = !@subscriptions.empty?
        nil
      end

      # @api private
      def publish(name:, payload:)
        event = Event.new(name, payload).freeze
        @subscriptions.dup.each { |subscription| subscription.hear(event) }
      end
    end
  end
end
