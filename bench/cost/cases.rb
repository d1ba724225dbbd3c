# frozen_string_literal: true

# The workloads, in the tables that show them.
module CostBench
  KB = 1000
  MIB = 1 << 20

  # A workload, and the peers that run it beside this gem.
  Case = Struct.new(:table, :name, :workload, :peers)

  produce = { path: "async" }
  consume = { path: "consume" }
  sizes = { "100 B" => 100, "1 KB" => KB }
  other_sizes = { "10 B" => 10, "10 KB" => 10 * KB, "100 KB" => 100 * KB, "5 MiB" => 5 * MIB }
  on_both_paths = {
    **other_sizes.transform_values { [{ bytes: _1 }, [:sdk]] },
    "1 KB of text, UTF-8 keys" => [{ bytes: KB, text: true }, [:sdk]],
    "100 B, 1 shard" => [{ shards: 1 }],
    "100 B, 80 shards" => [{ shards: 80 }],
    "100 B, 500 shards" => [{ shards: 500 }]
  }

  tables = {
    produce: [produce, sizes.flat_map do |size, bytes|
      [[size, [{ bytes: }, [:sdk]]],
       ["#{size}, TLS", [{ bytes:, tls: true }, %i[sdk kpl]]],
       ["#{size}, TLS, aggregated", [{ bytes:, tls: true, aggregate: true }, [:kpl]]]]
    end],
    consume: [consume, sizes.flat_map do |size, bytes|
      [[size, [{ bytes: }, %i[sdk kcl_rs java_kcl multilang]]], ["#{size}, TLS", [{ bytes:, tls: true }, [:sdk]]]]
    end],
    produce_wide: [produce, {
      **on_both_paths,
      "100 B, aggregated, 500 shards" => [{ aggregate: true, shards: 500 }],
      "100 B, ordered" => [{ options: { ordered: true } }],
      "100 B, ordered and aggregated" => [{ aggregate: true, options: { ordered: true } }],
      "100 B, 8 threads" => [{ threads: 8 }],
      "100 B, sync put" => [{ path: "put" }, [:sdk]],
      "100 B, put_all of 500" => [{ path: "put_all", batch: 500 }, [:sdk]],
      "100 B, put_all of 50,000" => [{ path: "put_all", batch: 50_000 }],
      "100 B, put_all of 500,000" => [{ path: "put_all", batch: 500_000 }]
    }],
    consume_wide: [consume, {
      **on_both_paths,
      "100 B, unpacked from aggregates" => [{ aggregate: true }],
      "1 KB, unpacked from aggregates" => [{ aggregate: true, bytes: KB }],
      "100 B, a checkpoint each batch" => [{ checkpoint: true }],
      "100 B, fan-out over TLS" => [{ tls: true, options: { fan_out: true } }],
      "1 KB, fan-out over TLS" => [{ bytes: KB, tls: true, options: { fan_out: true } }]
    }],
    distant: [{ delay_ms: 20 }, {
      "AsyncProducer" => [produce, [:sdk]],
      "put_all of 50,000" => [{ path: "put_all", batch: 50_000 }, [:sdk]]
    }],
    paced: [{ bytes: KB, tls: true }, {
      "Produce at the shards' limit" => [{ **produce, rate: 1000 }, [:sdk]],
      "Consume at the shards' limit" => [{ **consume, rate: 1000 }, [:sdk]],
      "Idle producer" => [{ **produce, rate: 0 }],
      "Idle consumer" => [{ **consume, rate: 0 }]
    }]
  }

  CASES = tables.flat_map do |table, (common, rows)|
    rows.map { |name, (workload, peers)| Case.new(table, name, common.merge(workload), peers || []) }
  end.freeze
end
