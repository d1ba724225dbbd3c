# frozen_string_literal: true

require_relative "consumer/record"
require_relative "consumer/inputs"
require_relative "consumer/checkpointer"
require_relative "consumer/base_processor"
require_relative "consumer/block"
require_relative "consumer/configuration"
require_relative "consumer/processor_host"
require_relative "consumer/call_pool"
require_relative "consumer/dispatcher"
require_relative "consumer/kcl"
