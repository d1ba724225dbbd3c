//! What a worker is doing, for people and for metrics.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ShardId;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Stats {
    /// The shards that it holds.
    pub shards: BTreeMap<ShardId, ShardStats>,
    pub totals: Totals,
    /// Why it cannot follow the stream or the lease table, once that has lasted.
    pub stall: Option<String>,
}

impl Stats {
    /// Everything that is stalled. A healthy worker has nothing to say.
    pub fn problems(&self) -> Vec<String> {
        let of_shard = |(id, shard): (&ShardId, &ShardStats)| {
            shard.stall.as_ref().map(|reason| format!("{id}: {reason}"))
        };
        self.stall.iter().cloned().chain(self.shards.iter().filter_map(of_shard)).collect()
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ShardStats {
    pub state: ShardState,
    /// The sequence number of the last record processed.
    pub position: Option<String>,
    pub checkpoint: String,
    /// How far the last read was behind the newest record, in seconds.
    pub lag: Option<f64>,
    pub records: u64,
    /// The newest reason why it is stalled.
    pub stall: Option<String>,
    #[serde(skip)]
    pub(super) earlier_stalls: Vec<String>,
}

impl ShardStats {
    pub(super) fn begin_stall(&mut self, reason: String) {
        self.earlier_stalls.extend(self.stall.replace(reason));
    }

    pub(super) fn end_stall(&mut self, reason: &str) {
        self.earlier_stalls.extend(self.stall.take());
        self.earlier_stalls.retain(|other| other != reason);
        self.stall = self.earlier_stalls.pop();
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ShardState {
    #[default]
    Starting,
    Reading,
    Processing,
    BackingOff,
    Ending,
    Stopping,
}

/// Counted since the worker started.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Totals {
    pub records: u64,
    pub batches: u64,
    pub checkpoints: u64,
    pub crashes: u64,
    pub dead_letters: u64,
    pub leases_gained: u64,
    pub leases_lost: u64,
}
