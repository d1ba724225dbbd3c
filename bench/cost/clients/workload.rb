# frozen_string_literal: true

require "json"

# What the benchmark asks of a client written in Ruby, and how the client says what it has done.
module Workload
  SETTINGS = JSON.parse(ENV.fetch("WORKLOAD"), symbolize_names: true)
  PROGRESS = File.open(SETTINGS.fetch(:progress), "a").tap { _1.sync = true }

  class << self
    def [](name) = SETTINGS[name]
    def connection = { stream: "bench", endpoint: self[:endpoint] }
    def done(records) = PROGRESS.write("#{records}\n")

    # Each key once, with the values in rotation; fewer if they would come to more than 50 MiB.
    def pairs(count = [10_000, (50 << 20) / self[:bytes]].min)
      keys = File.readlines(self[:keys], chomp: true, encoding: "UTF-8")
      values = File.open(self[:corpus], "rb") { |file| Array.new(file.size / self[:bytes]) { file.read(self[:bytes]) } }
      Array.new(count) { [keys[_1 % keys.size], values[_1 % values.size]] }
    end

    # Yields slices of the pairs for ever, at the workload's rate if it has one.
    def each_slice(size)
      return sleep if self[:rate]&.zero?

      started = now
      pairs([size, pairs.size].max).each_slice(size).to_a.cycle.with_index(1) do |slice, count|
        yield slice
        done(slice.size)
        sleep [started + (count * size).fdiv(self[:rate] * self[:shards]) - now, 0].max if self[:rate]
      end
    end

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end
end
