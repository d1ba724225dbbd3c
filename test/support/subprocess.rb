# frozen_string_literal: true

require "rbconfig"
require "tempfile"
require_relative "wait"

# A shell's background job ignores these signals, and so would its children. A handler is not inherited.
%w[INT QUIT].each do |signal|
  previous = trap(signal, "DEFAULT")
  trap(signal, previous) unless previous == "IGNORE"
end

# A child process whose output can be read while it runs.
class Subprocess
  LIB = File.expand_path("../../lib", __dir__)

  attr_reader :pid, :stdin

  # Runs Ruby +source+ with lib/ on the load path and unbuffered output.
  def self.ruby(source, *arguments, **options)
    new(RbConfig.ruby, "-I", LIB, "-e", "$stdout.sync = true; #{source}", "--", *arguments, **options)
  end

  # Other options are those of Process.spawn.
  def initialize(*command, env: {}, **options)
    @stdout, @stderr = Array.new(2) { Tempfile.new("subprocess", mode: File::APPEND) }
    reader, @stdin = IO.pipe
    @pid = Process.spawn(env, *command.map(&:to_s), in: reader, out: @stdout, err: @stderr, pgroup: true, **options)
    @waiter = Process.detach(@pid)
  ensure
    reader&.close
  end

  def stdout = File.read(@stdout.path, encoding: Encoding::UTF_8)
  def stderr = File.read(@stderr.path, encoding: Encoding::UTF_8)
  def output = stdout + stderr
  def running? = @waiter.alive?
  def signal(name) = Process.kill(name, pid)

  # Waits for a String or Regexp to appear on either stream, and returns the MatchData.
  def wait_for(pattern, timeout: Wait::DEADLINE)
    Wait.wait_until(pattern.inspect, timeout:) do
      exited = !running?
      match = output.scrub.match(Regexp.union(pattern))
      raise Wait::Expired, "Exited without printing #{pattern.inspect}" if exited && !match

      match
    end
  rescue Wait::Expired => e
    raise Wait::Expired, "#{e.message}. Its output:\n#{output}"
  end

  # Closes standard input and returns the Process::Status. At the deadline it kills the process and raises.
  def wait(timeout: Wait::DEADLINE)
    stdin.close
    return @waiter.value if @waiter.join(timeout)

    stop
    raise Wait::Expired, "Still running after #{timeout} s. Its output:\n#{output}"
  end
  alias status wait

  def success? = status.success?

  # Kills the process and whatever it forked.
  def stop
    Process.kill("KILL", -pid)
    @waiter.join
  rescue Errno::ESRCH, Errno::EPERM
    nil # The group has gone; macOS says EPERM while only zombies remain.
  end
end
