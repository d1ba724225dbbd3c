# frozen_string_literal: true

module Telekinesis
  # The Rails application of this process, if it has one. It is looked for at each use, so the load order is free.
  #
  # @api private
  module RailsApp
    class << self
      def logger = (::Rails.logger if defined?(::Rails.logger))

      # Runs the user's code as Rails runs a request, which returns its database connections afterwards.
      def wrap(&)
        application = ::Rails.application if defined?(::Rails.application)
        application ? application.executor.wrap(&) : yield
      end
    end
  end
end
