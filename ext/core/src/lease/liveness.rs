//! How long each lease has gone unwritten, on the observer's own monotonic clock.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Lease;
use crate::ShardId;

#[derive(Default)]
pub struct Liveness(BTreeMap<ShardId, (u64, Instant)>);

impl Liveness {
    /// `now` must be read after the scan has returned, so that silence is never overstated.
    pub fn observe(&mut self, leases: &[Lease], now: Instant) {
        let sighting = |lease: &Lease| {
            let same = self.0.get(&lease.shard).filter(|(counter, _)| *counter == lease.counter);
            (lease.shard.clone(), same.copied().unwrap_or((lease.counter, now)))
        };
        self.0 = leases.iter().map(sighting).collect();
    }

    pub fn silence(&self, lease: &Lease, now: Instant) -> Duration {
        self.0.get(&lease.shard).map_or(Duration::ZERO, |(_, since)| now - *since)
    }
}
