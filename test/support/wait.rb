# frozen_string_literal: true

# Waiting on a condition, with a deadline that suits a loaded machine.
module Wait
  DEADLINE = 60

  class Expired < StandardError; end

  module_function

  # Returns the block's first truthy value.
  def wait_until(what = "the condition at #{caller(1, 1).first}", timeout: DEADLINE)
    deadline = monotonic_now + timeout
    until (value = yield)
      raise Expired, "Waited #{timeout} s for #{what}" if monotonic_now > deadline

      sleep 0.02
    end
    value
  end

  def monotonic_now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
end
