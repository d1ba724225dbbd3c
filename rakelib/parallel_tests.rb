# frozen_string_literal: true

require "etc"
require "rbconfig"
require "shellwords"
require "tempfile"

# Runs each directory of tests in a process of its own, several at once, and adds up Minitest's counts.
class ParallelTests
  SUMMARY = /^(\d+) runs, (\d+) assertions, (\d+) failures, (\d+) errors, (\d+) skips$/
  # Seconds for one directory.
  DEADLINE = 900

  Result = Struct.new(:directory, :passed, :counts)

  def initialize(files, options:)
    @directories = files.group_by { File.dirname(_1) }
    @options = options.shellsplit
    # The tests mostly wait, so there are more processes than cores.
    @jobs = Integer(ENV.fetch("JOBS", Etc.nprocessors + 1))
  end

  # Returns whether every test passed.
  def run
    return system(*command(@directories.values.first)) if @directories.one?

    started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    results = run_all
    summarize(results, Process.clock_gettime(Process::CLOCK_MONOTONIC) - started)
    results.all?(&:passed)
  end

  private

  def run_all
    # Largest first, so that no long directory starts last.
    queue = Queue.new(@directories.sort_by { |_, files| -files.sum { File.size(_1) } }).close
    workers = Array.new(@jobs) do
      Thread.new { Enumerator.produce { queue.pop or raise StopIteration }.map { run_directory(*_1) } }
    end
    workers.flat_map(&:value)
  end

  # Output goes to a file, since a process that a test leaves behind would hold a pipe open.
  def run_directory(directory, files)
    Tempfile.create("telekinesis-test") do |log|
      passed = wait_for(spawn(*command(files), in: File::NULL, %i[out err] => log)).success?
      output = File.read(log.path, encoding: Encoding::UTF_8).scrub
      $stdout.write("\n== #{directory}\n#{output}")
      $stdout.flush
      counts = output.scan(SUMMARY).last&.map(&:to_i)
      # A process that died before its summary counts as one error.
      Result.new(directory, passed && counts, counts || [0, 0, 0, 1, 0])
    end
  end

  def wait_for(pid)
    waiter = Process.detach(pid)
    %w[QUIT KILL].zip([DEADLINE, 30]) { |signal, patience| Process.kill(signal, pid) unless waiter.join(patience) }
    waiter.value
  end

  def command(files)
    loader = <<~RUBY
      trap("QUIT") do
        Thread.list.each { |thread| STDERR.puts "", "Stopped in \#{thread.inspect}", thread.backtrace }
        exit!(1)
      end
      ARGV.shift(#{files.size}).each { |file| require File.expand_path(file) }
    RUBY
    [RbConfig.ruby, "-w", "-Ilib", "-Itest", "-e", loader, "--", *files, *@options]
  end

  def summarize(results, seconds)
    failed = results.reject(&:passed).map(&:directory)
    puts "", "== All directories"
    puts "Failed: #{failed.join(", ")}" if failed.any?
    puts "Finished in #{seconds.round(1)}s.", ""
    runs, assertions, failures, errors, skips = results.map(&:counts).transpose.map(&:sum)
    puts "#{runs} runs, #{assertions} assertions, #{failures} failures, #{errors} errors, #{skips} skips"
  end
end
