# frozen_string_literal: true

require_relative "producer/settings"
require_relative "producer/delivery_error"
require_relative "producer/drain"
require_relative "producer/noop_failure_handler"
require_relative "producer/warn_failure_handler"
require_relative "producer/failure_dispatcher"
require_relative "producer/sync_producer"
require_relative "producer/async_producer"

module Telekinesis
  # Writing to a stream: {SyncProducer} waits for Kinesis, and {AsyncProducer} sends in the background.
  module Producer
    # The most records that Kinesis takes in one request.
    MAX_PUT_RECORDS_SIZE = Settings::MOST_RECORDS_IN_A_REQUEST
  end
end
