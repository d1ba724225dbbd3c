# frozen_string_literal: true

# The least of a fiber scheduler, for every Ruby: its fibers take turns only while they wait for input.
class FiberScheduler
  def initialize
    @readers = {}
  end

  def fiber(&) = Fiber.new(blocking: false, &).tap(&:resume)

  def io_wait(io, events, _timeout)
    return events unless events.anybits?(IO::READABLE)

    @readers[io] = Fiber.current
    Fiber.yield
    IO::READABLE
  end

  def close
    IO.select(@readers.keys).first.each { @readers.delete(_1).resume } until @readers.empty?
  end

  %i[block unblock kernel_sleep fiber_interrupt].each do |hook|
    define_method(hook) { |*| raise NotImplementedError, "#{hook} is beyond this scheduler" }
  end
end
