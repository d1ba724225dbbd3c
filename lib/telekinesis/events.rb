# frozen_string_literal: true

module Telekinesis
  # What producers and consumers announce. See {Telekinesis.subscribe}.
  module Events
    NAMES = %w[
      producer.batch producer.retry producer.failure
      consumer.lease_gained consumer.lease_lost consumer.batch consumer.checkpoint consumer.error consumer.stall
    ].freeze

    # One of {NAMES}, and a frozen Hash with symbol keys.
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
      end

      def inspect = "#<#{self.class} #{@names.join(", ")}>"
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
          publish_interest
        end
      end

      # @api private
      def unsubscribe(subscription)
        Reporter.flush
        @subscriptions.delete(subscription)
        publish_interest
        nil
      end

      # Tells the Rust side whether events are worth building.
      #
      # @api private
      def publish_interest
        # Again if it changed meanwhile, or this thread could overwrite the newer answer of another.
        Native.listening = listening = listening?
        publish_interest if listening != listening?
      rescue ThreadError
        nil # ActiveSupport takes a lock, which a trap may not. The reporter's thread looks again.
      end

      # @api private
      def publish(name:, payload:)
        event = Event.new(name, payload).freeze
        [*@subscriptions, Notifications].each do |listener|
          listener.hear(event)
        rescue Exception => e # rubocop:disable Lint/RescueException -- the thread serves every listener
          Logging.log(:error, "a listener to #{name} raised #{e.class}: #{e.message}", backtrace: e.backtrace)
        end
      end

      private

      def listening? = Notifications.listening? || !@subscriptions.empty?
    end
  end
end
