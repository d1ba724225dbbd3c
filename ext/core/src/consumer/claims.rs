//! The leases that this worker has taken or asked for, and the tasks that serve them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::Error;
use super::catalog::Catalog;
use super::context::Context;
use super::origin::Origin;
use super::shard_task::{self, Ending};
use super::tenure::Tenure;
use crate::lease::balance::Claim;
use crate::lease::{HeldLease, Lease};
use crate::{Shard, ShardId};

const HAND_OVER_POLL: Duration = Duration::from_millis(300);

pub enum Change {
    /// A lease that this worker asked for has been released.
    HandedOver(Box<Lease>),
    /// A shard has been read to its end, so its children may be due. Or a drain has lost it.
    ShardDone,
}

pub struct Claims {
    context: Arc<Context>,
    catalog: Arc<Catalog>,
    origin: Origin,
    drained: BTreeSet<ShardId>,
    tasks: Mutex<Tasks>,
}

#[derive(Default)]
struct Tasks {
    held: BTreeMap<ShardId, Arc<HeldLease>>,
    shards: JoinSet<(ShardId, Ending)>,
    hand_overs: JoinSet<Option<Lease>>,
}

impl Claims {
    pub fn new(context: Arc<Context>, catalog: Arc<Catalog>, origin: Origin) -> Self {
        Self { context, catalog, origin, drained: BTreeSet::new(), tasks: Mutex::default() }
    }

    pub fn is_running(&self, lease: &Lease) -> bool {
        self.tasks.lock().held.contains_key(&lease.shard)
    }

    pub fn is_drained(&self, lease: &Lease) -> bool {
        self.drained.contains(&lease.shard)
    }

    pub fn has_drained(&self, leases: &[&Lease]) -> bool {
        leases.iter().all(|lease| self.is_drained(lease))
    }

    pub fn compare_with(&self, scanned: &[Lease]) {
        let tasks = self.tasks.lock();
        for lease in scanned {
            tasks.held.get(&lease.shard).inspect(|held| held.compare_with(lease));
        }
    }

    /// Whether it was won.
    pub async fn claim(&self, claim: Claim<'_>, listing: &[Shard]) -> Result<bool, Error> {
        match claim {
            Claim::Request(lease) => self.request(lease).await,
            Claim::Take(lease) => {
                let is_open = || listing.iter().any(|shard| shard.id == lease.shard && shard.open);
                let stop_at_tip = self.context.settings.drain && is_open();
                self.take(lease, self.origin.of_taken(lease, is_open), stop_at_tip).await
            }
        }
    }

    pub async fn take_handed_over(&self, lease: &Lease) -> Result<bool, Error> {
        let has_room = self.tasks.lock().held.len() < self.context.settings.max_leases;
        Ok(has_room && !self.is_running(lease) && self.take(lease, lease.start_time, false).await?)
    }

    /// Safe to cancel.
    pub async fn next_change(&mut self) -> Change {
        loop {
            let tasks = self.tasks.get_mut();
            tokio::select! {
                biased;
                Some(ended) = tasks.shards.join_next() => {
                    if self.forget(ended) {
                        return Change::ShardDone;
                    }
                }
                Some(watched) = tasks.hand_overs.join_next() => {
                    if let Ok(Some(lease)) = watched {
                        return Change::HandedOver(lease.into());
                    }
                }
                else => std::future::pending().await,
            }
        }
    }

    pub async fn wind_down(mut self) {
        self.tasks.get_mut().hand_overs.abort_all();
        while let Some(ended) = self.tasks.get_mut().shards.join_next().await {
            self.forget(ended);
        }
    }

    /// Returns whether the shard was read to its end, or a drain has yet to get there.
    fn forget(&mut self, ended: Result<(ShardId, Ending), JoinError>) -> bool {
        let (shard, ending) = match ended {
            Ok(ended) => ended,
            Err(panic) => {
                self.context.fail(Error::Internal(panic.to_string()));
                return false;
            }
        };
        self.tasks.get_mut().held.remove(&shard);
        self.drained.extend((ending == Ending::Drained).then_some(shard));
        ending != Ending::Left || self.context.settings.drain
    }

    async fn take(
        &self,
        lease: &Lease,
        start_time: Option<SystemTime>,
        stop_at_tip: bool,
    ) -> Result<bool, Error> {
        let Context { table, claimant, settings, stopping, .. } = &*self.context;
        let sent_at = Instant::now();
        let taken = match table.take(lease, claimant, start_time, &self.catalog.identity).await {
            Ok(taken) => taken,
            // It may have passed all the same, and must not then be left to expire.
            Err(error) => match table.get(&lease.shard).await {
                Ok(Some(now))
                    if now.counter > lease.counter && now.is_held_by(&claimant.session) =>
                {
                    Some(now)
                }
                _ => return Err(self.context.table_error("write to")(error)),
            },
        };
        // The write that turned up may instead be this worker's earlier one, which finished the shard.
        let Some(taken) = taken.filter(|taken| !taken.is_finished()) else { return Ok(false) };

        let (leaving, seed) = (stopping.child_token(), self.context.seed());
        let held = HeldLease::new(table.clone(), taken, sent_at, settings.failover, leaving, seed);
        let (held, shard) = (Arc::new(held), lease.shard.clone());
        let tenure = Tenure::new(self.context.clone(), self.catalog.clone(), held.clone());
        let mut tasks = self.tasks.lock();
        tasks.held.insert(shard.clone(), held);
        tasks.shards.spawn(async move { (shard, shard_task::run(tenure, stop_at_tip).await) });
        Ok(true)
    }

    async fn request(&self, lease: &Lease) -> Result<bool, Error> {
        let context = self.context.clone();
        let asked = context.table.request(lease, &context.claimant).await;
        let asked = asked.map_err(context.table_error("write to"))?;
        if asked {
            let shard = lease.shard.clone();
            // After the failover time, the scans alone watch for it.
            let watch = async move {
                timeout(context.settings.failover, hand_over(&context, &shard)).await
            };
            self.tasks.lock().hand_overs.spawn(async { watch.await.ok().flatten() });
        }
        Ok(asked)
    }
}

/// Watches one lease, since in a large fleet the next scan is a long way off.
async fn hand_over(context: &Context, shard: &str) -> Option<Lease> {
    loop {
        sleep(HAND_OVER_POLL).await;
        let Ok(lease) = context.table.get(shard).await else { continue };
        let asked_for =
            |lease: &Lease| lease.requested_by.as_ref() == Some(&context.claimant.session);
        let lease = lease.filter(|lease| asked_for(lease) && !lease.is_finished())?;
        if lease.owner.is_none() {
            return Some(lease);
        }
    }
}
