# frozen_string_literal: true

module Telekinesis
  VERSION = "4.0.0"
end
