# frozen_string_literal: true

$LOAD_PATH.unshift(File.expand_path("../lib", __dir__))

require_relative "support/helpers"
require "minitest/autorun"

Minitest::Test.include(Helpers)
require "telekinesis"
