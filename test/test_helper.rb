# frozen_string_literal: true

$LOAD_PATH.unshift(File.expand_path("../lib", __dir__))

# Rails has a Minitest plugin, which would load parts of Rails into every test.
ENV["MT_NO_PLUGINS"] = "1"

require_relative "support/helpers"
require "minitest/autorun"

Minitest::Test.include(Helpers)
require "telekinesis"
