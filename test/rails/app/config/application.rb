# frozen_string_literal: true

require "telekinesis" if ENV["LOAD_FIRST"] == "telekinesis"
require "rails"
require "active_record/railtie"
require "action_controller/railtie"
require "telekinesis"

module Shop
  # As small as a Rails application can be.
  class Application < Rails::Application
    config.load_defaults 6.1
    config.root = File.expand_path("..", __dir__)
    config.eager_load = false
    config.hosts.clear
    config.secret_key_base = "not a secret"
    config.log_formatter = Logger::Formatter.new
    routes.append { resources :visits, only: :create }
  end
end
