# frozen_string_literal: true

module CostBench
  # What the gem sets out to reach, and what a run measured. A figure is nil if its peer was not run.
  class Targets
    Target = Struct.new(:name, :measured, :comparison, :goal, :unit) do
      def met? = measured&.public_send(comparison, goal)
    end

    MOST_MEGABYTES = 100
    OTHER_CONSUMERS = %i[kcl_rs java_kcl multilang].freeze

    def initialize(results)
      @results = results
    end

    def all = [*cpu, *latency, *footprint]

    private

    def cpu
      [
        cheaper("Produce 100 B: less CPU than the Ruby SDK", 15, :produce, "100 B", :sdk),
        cheaper("Produce 1 KB: less CPU than the Ruby SDK", 10, :produce, "1 KB", :sdk),
        *["100 B", "1 KB"].product([", TLS", ", TLS, aggregated"]).map(&:join).map do |name|
          cheaper("Produce #{name}: less CPU than the KPL", 2, :produce, name, :kpl)
        end,
        cheaper("Consume 100 B: less CPU than the Ruby SDK", 8, :consume, "100 B", :sdk),
        cheaper("Consume 1 KB: less CPU than the Ruby SDK", 4, :consume, "1 KB", :sdk),
        *["100 B", "1 KB"].map do |name|
          cheaper("Consume #{name}: less CPU than the best other peer", 2, :consume, name, *OTHER_CONSUMERS)
        end,
        growth("`put_all` of 500,000: CPU a record, against 50,000", :produce_wide, "100 B, put_all of 500,000",
               :produce_wide, "100 B, put_all of 50,000"),
        growth("Produce on 80 shards: CPU a record, against 8", :produce_wide, "100 B, 80 shards", :produce, "100 B"),
        growth("Consume on 80 shards: CPU a record, against 8", :consume_wide, "100 B, 80 shards", :consume, "100 B")
      ]
    end

    def latency
      put, requires = @results.values_at(:put, :requires)
      [
        Target.new("`put` holds its caller, against `Thread::Queue#push` (#{put[:put_ns].round} and " \
                   "#{put[:push_ns].round} ns)", put[:put_ns] / put[:push_ns], :<=, 5, "×"),
        Target.new("Ruby objects allocated by 20,000 calls of `put`", put[:objects], :<=, 0, ""),
        *["AsyncProducer", "put_all of 50,000"].map do |name|
          rates = %i[telekinesis sdk].map { figure(:distant, name, _1, :rate) }
          Target.new("20 ms away, #{name}: more records than the SDK's loop", ratio(*rates), :>=, 5, "×")
        end,
        Target.new("`require` faster than the Ruby SDK's (#{requires.values.compact.map(&:round).join(" and ")} ms)",
                   ratio(requires[:sdk], requires[:telekinesis]), :>=, 1, "×")
      ]
    end

    def footprint
      [
        *%i[produce consume].map do |table|
          peak = rows(table).map { _1.dig(:figures, :telekinesis, :megabytes) }.max
          Target.new("#{table.capitalize} 100 B and 1 KB flat out on 8 shards: peak memory",
                     peak, :<=, MOST_MEGABYTES, " MB")
        end,
        *["Idle producer", "Idle consumer"].map do |name|
          Target.new("#{name}: share of a core", 100 * figure(:paced, name, :telekinesis, :core), :<=, 0.5, "%")
        end
      ]
    end

    def cheaper(title, goal, table, name, *peers)
      best = peers.filter_map { figure(table, name, _1) }.min
      Target.new(title, ratio(best, figure(table, name)), :>=, goal, "×")
    end

    # Cost is linear if a record costs about the same at ten times the size.
    def growth(title, *rows) = Target.new(title, ratio(*rows.each_slice(2).map { figure(*_1) }), :<=, 1.25, "×")

    def ratio(above, below) = above && below && (above / below)
    def rows(table) = @results[:rows].select { _1[:table] == table.to_s }

    def figure(table, name, client = :telekinesis, measure = :micros)
      rows(table).find { _1[:name] == name }.dig(:figures, client, measure)
    end
  end
end
