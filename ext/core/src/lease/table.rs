//! Reads of the lease table, and the writes of a worker that does not hold the lease.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::timeout;

use super::item::{self, number, string};
use super::{Checkpoint, Lease};
use crate::error::{Result, code};
use crate::lease_store::{Expectation, Item, Update};
use crate::{LeaseStore, ServiceError, Shard};

/// A create that lands late can bring back a lease that was finished and cleaned up. If every lease
/// began at zero, a worker with an old scan could take it for the original, and read the shard again.
const FIRST_COUNTERS: u64 = 1_000_000;

/// Each method is one attempt.
#[derive(Clone)]
pub struct LeaseTable {
    store: Arc<dyn LeaseStore>,
    /// For calls on one item, where waiting out the usual request timeout would cost the lease.
    patience: Duration,
}

/// A worker, as it signs a lease.
#[derive(Clone, Debug)]
pub struct Claimant {
    pub worker_id: String,
    pub session: String,
}

impl LeaseTable {
    pub fn new(store: Arc<dyn LeaseStore>, patience: Duration) -> Self {
        Self { store, patience }
    }

    pub fn name(&self) -> &str {
        self.store.table()
    }

    pub fn store(&self) -> &dyn LeaseStore {
        &*self.store
    }

    /// In the order of their shards.
    pub async fn scan(&self) -> Result<Vec<Lease>> {
        let items = self.store.scan().await?;
        let leases = items.iter().filter_map(|item| decode(item).transpose());
        let mut leases = leases.collect::<Result<Vec<_>>>()?;
        leases.sort_unstable_by(|one, other| one.shard.cmp(&other.shard));
        Ok(leases)
    }

    pub async fn get(&self, shard: &str) -> Result<Option<Lease>> {
        self.promptly(self.store.get(shard)).await?.as_ref().map_or(Ok(None), decode)
    }

    /// False if the shard has a lease already.
    pub async fn create(
        &self,
        shard: &Shard,
        at: &Checkpoint,
        start_time: Option<SystemTime>,
        stream: &str,
        seed: u64,
    ) -> Result<bool> {
        let lease = item::encode(shard, at, start_time, stream, seed % FIRST_COUNTERS);
        self.promptly(self.store.create(lease)).await
    }

    /// False if the lease is gone, or its checkpoint has moved since it was read.
    pub async fn delete(&self, lease: &Lease) -> Result<bool> {
        let unmoved = [(item::CHECKPOINT, Some(string(lease.checkpoint.as_str())))];
        self.promptly(self.store.delete(&lease.shard, &unmoved)).await
    }

    /// None if anyone has written the lease since it was read.
    pub async fn take(
        &self,
        lease: &Lease,
        claimant: &Claimant,
        start_time: Option<SystemTime>,
        stream: &str,
    ) -> Result<Option<Lease>> {
        let switched = lease.owner.as_ref().is_some_and(|owner| *owner != claimant.worker_id);
        let mut update = next_version(lease);
        update.set.extend([
            (item::OWNER, string(&claimant.worker_id)),
            (item::OWNER_SWITCHES, number(lease.owner_switches + u64::from(switched))),
            (item::SESSION, string(&claimant.session)),
            (item::STREAM, string(stream)),
        ]);
        update.set.extend(start_time.map(item::start_time));
        update.remove.extend([item::REQUESTED_BY, item::CHECKPOINT_OWNER]);
        self.update(&lease.shard, &update).await
    }

    /// Asks the owner to hand the lease over. The counter stays, so the owner's writes still pass.
    pub async fn request(&self, lease: &Lease, claimant: &Claimant) -> Result<bool> {
        let update = Update {
            expect: vec![same_owner(lease), (item::REQUESTED_BY, None)],
            set: vec![(item::REQUESTED_BY, string(&claimant.session))],
            remove: Vec::new(),
        };
        Ok(self.update(&lease.shard, &update).await?.is_some())
    }

    /// The lease after the update, or None if it was not as expected.
    pub async fn update(&self, shard: &str, update: &Update) -> Result<Option<Lease>> {
        self.promptly(self.store.update(shard, update)).await?.as_ref().map_or(Ok(None), decode)
    }

    async fn promptly<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(self.patience, call).await.unwrap_or_else(|_| {
            Err(ServiceError::new(code::TIMEOUT, format!("No reply in {:.1?}.", self.patience)))
        })
    }
}

/// A write that passes only if nobody else has written since `lease` was read. This is the fence.
pub fn next_version(lease: &Lease) -> Update {
    let next = number(lease.counter + 1);
    Update {
        expect: vec![same_owner(lease), (item::COUNTER, Some(number(lease.counter)))],
        set: vec![(item::COUNTER, next.clone()), (item::SESSION_COUNTER, next)],
        remove: Vec::new(),
    }
}

fn same_owner(lease: &Lease) -> Expectation {
    (item::OWNER, lease.owner.as_deref().map(string))
}

fn decode(item: &Item) -> Result<Option<Lease>> {
    item::decode(item).map_err(|key| {
        let message =
            format!("The lease {key} has no valid checkpoint or leaseCounter. Repair it.");
        ServiceError::new(code::CONFIGURATION, message)
    })
}
