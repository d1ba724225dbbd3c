# frozen_string_literal: true

# Usage: ruby bench/cost/page.rb
#
# Rewrites the chart, and what stands between the markers of docs/performance.md and README.md, from
# tmp/bench/results.json.

require_relative "chart"
require_relative "clients"
require_relative "targets"

module CostBench
  # The generated parts of the performance page.
  class Page
    DOCS = File.expand_path("../../docs", __dir__)
    BLOCK = %r{(?<open><!-- (?<name>\w+) -->\n).*?(?<close><!-- /\k<name> -->)}m
    GOALS = { :>= => "at least", :<= => "at most" }.freeze
    VERDICTS = { true => "Met", false => "**Missed**", nil => "Not judged" }.freeze
    HEADLINE = { "produce" => ["100 B, TLS", "1 KB, TLS", "1 KB, TLS, aggregated"],
                 "consume" => ["100 B", "1 KB"] }.freeze

    def initialize(results)
      @results = results
    end

    def write
      %w[performance.md ../README.md].each { fill(File.join(DOCS, _1)) }
      File.write(File.join(DOCS, "performance.svg"), chart.to_svg)
      puts targets
    end

    private

    def fill(path)
      page = File.read(path, encoding: "UTF-8").gsub(BLOCK) do
        match = Regexp.last_match
        "#{match[:open]}\n#{block(match[:name])}\n\n#{match[:close]}"
      end
      File.write(path, page)
    end

    def block(name)
      case name
      when "targets" then targets
      when "headline" then headline
      when "machine" then machine
      when "distant" then figures(name, "Records a second") { number(_1[:rate]) }
      when "paced" then figures(name, "Share of a core (peak MB)") { with_memory("#{number(100 * _1[:core])}%", _1) }
      else figures(name, "µs a record (peak MB)") { with_memory(number(_1[:micros]), _1) }
      end
    end

    def targets
      all = Targets.new(@results).all
      lines = all.map do |target|
        [target.name, "#{GOALS.fetch(target.comparison)} #{target.goal}#{target.unit}",
         target.measured && "#{number(target.measured)}#{target.unit}", VERDICTS.fetch(target.met?)]
      end
      tally = all.map { VERDICTS.fetch(_1.met?).downcase }.tally.map { |verdict, count| "#{count} #{verdict}" }
      "Of #{all.size} targets: #{tally.join(", ")}.\n\n#{table(%w[Measure Target Measured Result], lines)}"
    end

    def headline
      lines = headline_rows.values.flatten(1).map do |title, micros|
        name, best = micros.except("telekinesis", "Ruby SDK").min_by(&:last)
        [title, *micros.values_at("telekinesis", "Ruby SDK").map { _1 ? number(_1) : "-" },
         best ? "#{number(best)} (#{name})" : "not run"]
      end
      table(["µs of CPU a record", "telekinesis", "Ruby SDK", "Best other peer"], lines)
    end

    def machine
      facts = @results[:machine]
      "The machine had #{facts[:cores]} cores (#{facts[:processor]}), and a load average of #{facts[:load_before]} " \
        "before the run. It ran Linux, Ruby #{facts[:ruby]}, Java #{facts[:java]} and #{facts[:sdk] || "no Ruby SDK"}."
    end

    def figures(name, heading)
      clients = rows(name).flat_map { _1[:figures].keys }.uniq
      lines = rows(name).map do |row|
        cells = row[:figures].transform_values { _1 ? yield(_1) : "not run" }
        [row[:name], *cells.values_at(*clients)]
      end
      table([heading, *clients.map { Client::ALL.fetch(_1).name }], lines)
    end

    def chart
      columns = headline_rows.values.map do |column|
        column.to_h.transform_values { |micros| micros.transform_values { [_1, number(_1)] } }
      end
      Chart.new("Microseconds of CPU a record (less is better)", columns)
    end

    # {table => [[title, {client's name => µs}]]}
    def headline_rows
      HEADLINE.to_h do |name, shown|
        titled = rows(name).select { shown.include?(_1[:name]) }.map do |row|
          micros = row[:figures].compact.to_h { |id, figures| [Client::ALL.fetch(id).name, figures[:micros]] }
          ["#{name.capitalize} #{row[:name]}", micros]
        end
        [name, titled]
      end
    end

    def rows(name) = @results[:rows].select { _1[:table] == name }
    def with_memory(text, figures) = "#{text} (#{number(figures[:megabytes].round)})"
    def table(headings, lines) = [headings, headings.map { "---" }, *lines].map { "| #{_1.join(" | ")} |" }.join("\n")

    def number(value)
      return format(value < 2 ? "%.2f" : "%.1f", value) if value.is_a?(Float) && value < 100

      value.round(value < 10_000 ? 0 : -3).to_s.gsub(/\B(?=(\d{3})+\z)/, ",")
    end
  end
end

CostBench::Page.new(JSON.load_file(File.join(CostBench::HOME, "results.json"), symbolize_names: true)).write
