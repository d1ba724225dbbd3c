# frozen_string_literal: true

module Telekinesis
  # Publishes each event to ActiveSupport::Notifications as "NAME.telekinesis", if the application has loaded that.
  #
  # @api private
  module Notifications
    # ActiveSupport announces no subscription, and events are built only while there is one.
    module SubscriptionWatch
      def subscribe(...) = super.tap { Events.publish_interest }

      def unsubscribe(...)
        Reporter.flush if Notifications.listening?
        super.tap { Events.publish_interest }
      end
    end

    class << self
      def listening?
        notifier = watched_notifier
        !notifier.nil? && Events::NAMES.any? { |name| notifier.listening?(full_name(name)) }
      end

      def hear(event)
        ::ActiveSupport::Notifications.instrument(full_name(event.name), event.payload.dup) if watched_notifier
      end

      private

      def full_name(name) = "#{name}.telekinesis"

      # It sets off no autoload, and finds no notifier while another thread is still loading the file.
      def watched_notifier
        return if !defined?(::ActiveSupport::Notifications) || ::ActiveSupport.autoload?(:Notifications)

        notifier = ::ActiveSupport::Notifications.notifier if ::ActiveSupport::Notifications.respond_to?(:notifier)
        notifier.class.prepend(SubscriptionWatch) unless notifier.nil? || notifier.is_a?(SubscriptionWatch)
        notifier
      end
    end
  end
end
