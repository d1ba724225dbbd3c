# frozen_string_literal: true

require_relative "../telekinesis"
require_relative "testing/backend"

module Telekinesis
  # Running producers and consumers without AWS: see {Backend}.
  module Testing
    @backend = nil

    class << self
      # @return [Backend, nil]
      attr_reader :backend

      # Turns every producer and consumer to this backend, whatever its options. nil turns them back.
      def backend=(backend)
        raise ArgumentError, "backend= takes a Testing::Backend or nil" unless backend.nil? || backend.is_a?(Backend)

        Native::Backend.redirect_to(backend&.native_backend)
        @backend = backend
      end
    end
  end
end
