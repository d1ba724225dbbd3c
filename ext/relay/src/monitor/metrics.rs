//! The board in Prometheus's text format. docs/cli.md lists these metrics.

use std::collections::HashMap;

use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};
use telekinesis_core::consumer::{ShardStats, Totals};

use super::board::{Board, Process};

/// A name, a description, and how to read the value, if there is one.
type Metric<Source, Value> = (&'static str, &'static str, fn(&Source) -> Option<Value>);

const PROCESS_GAUGES: [Metric<Process, f64>; 3] = [
    ("up", "Whether the worker process is running.", |it| Some(it.stats.is_some().into())),
    ("healthy", "Whether it is running with nothing stalled.", |it| {
        Some(it.stats.as_ref().is_some_and(|stats| stats.problems().is_empty()).into())
    }),
    ("leases", "Shards that it holds.", |it| Some(it.stats.as_ref()?.shards.len() as f64)),
];

const PROCESS_COUNTERS: [Metric<Process, u64>; 8] = [
    ("records_total", "Records processed.", |it| Some(totals(it)?.records)),
    ("batches_total", "Batches processed.", |it| Some(totals(it)?.batches)),
    ("checkpoints_total", "Checkpoints stored.", |it| Some(totals(it)?.checkpoints)),
    ("processor_errors_total", "Processor calls that failed.", |it| Some(totals(it)?.crashes)),
    ("dead_letters_total", "Records given to dead_letter.", |it| Some(totals(it)?.dead_letters)),
    ("leases_gained_total", "Leases taken.", |it| Some(totals(it)?.leases_gained)),
    ("leases_lost_total", "Leases lost or given up.", |it| Some(totals(it)?.leases_lost)),
    ("restarts_total", "Times that the process was replaced.", |it| Some(it.restarts)),
];

const SHARD_GAUGES: [Metric<ShardStats, f64>; 2] = [
    ("shard_lag_seconds", "How far the last read was behind the newest record.", |it| it.lag),
    ("shard_stalled", "Whether the shard is stalled.", |it| Some(it.stall.is_some().into())),
];

fn totals(process: &Process) -> Option<Totals> {
    process.stats.as_ref().map(|stats| stats.totals)
}

pub fn render(board: &Board) -> Result<String> {
    let registry = Registry::new();
    let labels = [("stream".into(), board.stream.clone()), ("app".into(), board.app.clone())];
    let describe = |name, help| {
        Opts::new(name, help).namespace("telekinesis").const_labels(HashMap::from(labels.clone()))
    };
    let gauge = |name, help, label| {
        let gauge = GaugeVec::new(describe(name, help), &[label])?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let processes = board.processes();
    let slots = || processes.iter().enumerate().map(|(slot, it)| ([slot.to_string()], it));
    let shards = || processes.iter().flat_map(|it| &it.stats).flat_map(|stats| &stats.shards);

    for (name, help, read) in PROCESS_GAUGES {
        let gauge = gauge(name, help, "process")?;
        for (slot, process) in slots() {
            read(process).inspect(|&value| gauge.with_label_values(&slot).set(value));
        }
    }
    for (name, help, read) in PROCESS_COUNTERS {
        let counter = IntCounterVec::new(describe(name, help), &["process"])?;
        registry.register(Box::new(counter.clone()))?;
        for (slot, process) in slots() {
            read(process).inspect(|&value| counter.with_label_values(&slot).inc_by(value));
        }
    }
    for (name, help, read) in SHARD_GAUGES {
        let gauge = gauge(name, help, "shard_id")?;
        for (id, shard) in shards() {
            read(shard).inspect(|&value| gauge.with_label_values(&[id]).set(value));
        }
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}
