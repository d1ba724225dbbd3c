# frozen_string_literal: true

require "json"

require_relative "telekinesis/version"
require_relative "telekinesis/errors"
require_relative "telekinesis/extension"
require_relative "telekinesis/threads"
require_relative "telekinesis/rails_app"
require_relative "telekinesis/logging"
require_relative "telekinesis/notifications"
require_relative "telekinesis/events"
require_relative "telekinesis/reporter"
require_relative "telekinesis/options"
require_relative "telekinesis/credential_providers"
require_relative "telekinesis/connection"
require_relative "telekinesis/lifecycle"
require_relative "telekinesis/producer"
require_relative "telekinesis/consumer"

# Amazon Kinesis for Ruby: see {Producer::SyncProducer}, {Producer::AsyncProducer} and {Consumer::KCL}.
module Telekinesis
  autoload :Testing, File.expand_path("telekinesis/testing", __dir__)

  # Calls the block, on a background thread, with each event that matches.
  #
  # @param pattern [String, Regexp, nil] one of {Events::NAMES}, a pattern for them, or nil for all
  # @yieldparam event [Events::Event]
  # @return [Events::Subscription]
  def self.subscribe(pattern = nil, &)
    Events.subscribe(pattern, &)
  end
end
