# frozen_string_literal: true

require "io/console"
require "pty"

# A command on a pseudo-terminal.
class Screen
  def initialize(*command, size: [24, 80])
    @terminal, @keyboard, @pid = PTY.spawn({ "TERM" => "xterm", "LC_ALL" => "C.UTF-8" }, *command.map(&:to_s))
    @terminal.winsize = size
    @waiter = Process.detach(@pid)
    @bytes = String.new
    @reader = Thread.new do
      loop { @bytes << @terminal.readpartial(4096) }
    rescue Errno::EIO, IOError
      nil # The command has gone.
    end
  end

  # All that has been written, escape sequences too.
  def text = @bytes.dup.force_encoding(Encoding::UTF_8).scrub.gsub("\r\n", "\n")

  def type(keys) = @keyboard.write(keys)

  def wait_for(pattern)
    Wait.wait_until(pattern.inspect) { text.match(Regexp.union(pattern)) }
  rescue Wait::Expired => e
    raise Wait::Expired, "#{e.message}. The screen has #{text.inspect}"
  end

  def status
    raise Wait::Expired, "Still running. The screen has #{text.inspect}" unless @reader.join(Wait::DEADLINE)

    @waiter.value
  end

  def close
    Process.kill(:KILL, @pid) if @waiter.alive?
  rescue Errno::ESRCH
    nil
  ensure
    [@terminal, @keyboard].each(&:close)
  end
end
