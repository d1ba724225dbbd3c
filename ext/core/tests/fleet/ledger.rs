//! What really happened, and the invariants that it must keep.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use telekinesis_core::ShardId;
use telekinesis_core::lease::{Checkpoint, Lease, Position};
use tokio::time::Instant;

/// A record's data is its serial number, which is its index here.
pub struct Written {
    pub shard: ShardId,
    pub position: Position,
    pub previous_of_key: Option<usize>,
    /// False if it came before the application's starting point.
    pub is_owed: bool,
    pub deliveries: usize,
    /// Whether a processor has made its work durable.
    pub is_committed: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub records: Vec<Written>,
    pub violations: Vec<String>,
    pub finished: BTreeSet<ShardId>,
    /// Every change of owner.
    pub takes: usize,
    pub requests: BTreeMap<&'static str, usize>,
    pub scanned_items: usize,
    /// Of all writes and deliveries with their times, to tell whether two runs were the same.
    pub trace: Vec<(Duration, String)>,
    pub overlaps: usize,
    pub processors: BTreeMap<ShardId, usize>,
    leases: BTreeMap<ShardId, (Lease, Instant)>,
}

impl Ledger {
    pub fn missing(&self) -> usize {
        self.records.iter().filter(|record| record.is_owed && !record.is_committed).count()
    }

    pub fn repeats(&self) -> usize {
        self.records.iter().map(|record| record.deliveries.saturating_sub(1)).sum()
    }

    pub fn check(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violations.push(violation());
        }
    }

    /// `held` is what this processor has been given and not yet committed.
    pub fn deliver(&mut self, worker: &str, serial: usize, held: &[usize]) {
        let Written { shard, previous_of_key, .. } = &self.records[serial];
        let shard = shard.clone();
        let is_ahead = previous_of_key.is_some_and(|previous| {
            let Written { is_owed, is_committed, .. } = self.records[previous];
            is_owed && !is_committed && !held.contains(&previous)
        });
        self.check(!is_ahead, || format!("order: {serial} overtook an earlier record of its key"));
        self.check(!self.finished.contains(&shard), || format!("replay: {shard} was finished"));
        let owner = self.leases.get(&shard).and_then(|(lease, _)| lease.owner.clone());
        self.check(owner.as_deref() == Some(worker), || {
            format!("fence: {worker} began a batch of {shard}, which {owner:?} holds")
        });
        self.records[serial].deliveries += 1;
    }

    pub fn created(&mut self, lease: Lease) {
        self.leases.insert(lease.shard.clone(), (lease, Instant::now()));
    }

    pub fn updated(&mut self, worker: &str, after: Lease, failover: Duration) {
        let shard = after.shard.clone();
        let (before, written_at) = self.leases[&shard].clone();
        if after.counter == before.counter && after.checkpoint == before.checkpoint {
            self.leases.insert(shard, (after, written_at));
            return;
        }
        let was_owner = before.owner.as_deref() == Some(worker);
        let is_take = after.owner != before.owner && after.owner.as_deref() == Some(worker);
        let was_free = before.owner.is_none() || written_at.elapsed() > failover;
        self.check(was_owner || (is_take && was_free), || {
            format!("fence: {worker} wrote {shard}, which {:?} held", before.owner)
        });
        self.check(after.checkpoint >= before.checkpoint, || {
            format!("regress: {shard} moved back")
        });
        if after.checkpoint != before.checkpoint {
            let passed_over = self.records.iter().position(|record| {
                let is_behind = || Checkpoint::After(record.position.clone()) <= after.checkpoint;
                record.is_owed && !record.is_committed && record.shard == shard && is_behind()
            });
            self.check(passed_over.is_none(), || format!("skip: {shard} passed {passed_over:?}"));
        }
        self.takes += usize::from(is_take);
        self.finished.extend(after.is_finished().then(|| shard.clone()));
        self.leases.insert(shard, (after, Instant::now()));
    }
}
