//! Moving an application to another position.
//!
//! Every lease is stamped, which fences its owner and keeps workers from starting. Then the leases
//! of the new position are written, with the stamp; the others are deleted; and the stamps are
//! cleared. So until the table is right it always has a stamp, and a second run starts over.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{Admin, Row, Survey, WAVE, is_java_only};
use crate::clock::{epoch_millis, from_epoch_millis};
use crate::consumer::{Error, InitialPosition};
use crate::lease::{Checkpoint, Lease, item, next_version};
use crate::lease_store::{Expectation, Item, Update};
use crate::{Shard, ShardId};

/// Three rounds write and a fourth verifies. The rest are for a worker that wakes meanwhile.
const MOST_ROUNDS: usize = 8;
const BETWEEN_SCANS: Duration = Duration::from_millis(500);

/// What a reset would do, for someone to confirm.
#[derive(Debug, Serialize)]
pub struct Plan {
    pub old: Vec<Row>,
    /// The shards that reading would begin with.
    pub new: Vec<ShardId>,
    /// Whether only Java workers have used the table.
    pub is_java_only: bool,
    #[serde(skip)]
    target: InitialPosition,
    #[serde(skip)]
    leases: Vec<Lease>,
}

enum Write {
    Create(Item),
    Update(ShardId, Update),
    Delete(ShardId, Expectation),
}

impl Admin {
    /// Only reads. If any lease has an owner, it watches for the failover time.
    pub async fn plan_reset(&self, target: InitialPosition) -> Result<Plan, Error> {
        let survey = self.survey().await?;
        let Survey { catalog, leases, listing, .. } = &survey;
        // A reset is the way on after the stream was deleted and made again.
        let namesake = format!("{}@", catalog.summary.arn);
        if !leases.iter().flat_map(|lease| &lease.stream).any(|id| id.starts_with(&namesake)) {
            self.check(catalog, leases).await?;
        }
        if let InitialPosition::AtTimestamp(millis) = target {
            catalog.warn_if_expired(&self.context, from_epoch_millis(millis), survey.now);
        }
        self.watch_owners(leases).await?;
        Ok(Plan {
            old: self.rows(&survey).await,
            new: first_shards(listing, target).map(|shard| shard.id.clone()).collect(),
            is_java_only: is_java_only(leases),
            target,
            leases: survey.leases,
        })
    }

    /// `LATEST` means the moment of this call. Workers quote `stamp` if it does not complete.
    pub async fn reset(&self, plan: &Plan, stamp: &str) -> Result<(), Error> {
        let mut survey = self.survey().await?;
        self.refuse_changes(&plan.leases, &survey.leases)?;
        let wanted = fresh_leases(&survey, plan.target, stamp);
        let stamped = (item::RESET_TO, Some(item::string(stamp)));

        for _ in 0..MOST_ROUNDS {
            let writes = next_writes(&survey.leases, &wanted, stamp, &stamped);
            if writes.is_empty() {
                let (expect, remove) = (vec![stamped], vec![item::RESET_TO]);
                let clear = Update { expect, set: Vec::new(), remove };
                let clears = wanted.into_keys().map(|shard| Write::Update(shard, clear.clone()));
                return self.write_all(&clears.collect::<Vec<_>>()).await;
            }
            self.write_all(&writes).await?;
            survey.leases = self.scan().await?;
        }
        let table = self.context.table.name().into();
        Err(Error::ResetDisturbed { table })
    }

    async fn watch_owners(&self, leases: &[Lease]) -> Result<(), Error> {
        if leases.iter().all(|lease| lease.owner.is_none() || lease.is_finished()) {
            return Ok(());
        }
        let failover = self.context.settings.failover;
        tracing::info!("some leases have owners; watching {failover:.0?} for signs of life");
        let deadline = Instant::now() + failover;
        while Instant::now() < deadline {
            sleep(BETWEEN_SCANS.max(failover / 20)).await;
            self.refuse_changes(leases, &self.scan().await?)?;
        }
        Ok(())
    }

    fn refuse_changes(&self, before: &[Lease], after: &[Lease]) -> Result<(), Error> {
        let counters: BTreeMap<_, _> = before.iter().map(|it| (&it.shard, it.counter)).collect();
        let written = || after.iter().filter(|it| counters.get(&it.shard) != Some(&it.counter));
        if written().next().is_none() {
            return Ok(());
        }
        let worker = written().find_map(|lease| lease.owner.clone());
        Err(Error::WorkersAlive { table: self.context.table.name().into(), worker })
    }

    /// A write that is refused, or repeated after a lost reply, does no harm: the next scan judges.
    async fn write_all(&self, writes: &[Write]) -> Result<(), Error> {
        let store = self.context.table.store();
        let attempt = async |write: &Write| {
            match write {
                Write::Create(item) => store.create(item.clone()).await.map(drop),
                Write::Update(shard, update) => store.update(shard, update).await.map(drop),
                Write::Delete(shard, expected) => {
                    store.delete(shard, std::slice::from_ref(expected)).await.map(drop)
                }
            }
            .map_err(self.context.table_error("finish resetting"))
        };
        let attempts = writes.iter().map(|write| self.retrying(move || attempt(write)));
        stream::iter(attempts.collect::<Vec<_>>()).buffer_unordered(WAVE).try_collect().await
    }
}

/// The newest shards for `LATEST`, since a Java worker reads all of a shard whose parent it has
/// read. Otherwise the oldest, whose descendants inherit their start time.
fn first_shards(listing: &[Shard], target: InitialPosition) -> impl Iterator<Item = &Shard> {
    let listed: BTreeSet<_> = listing.iter().map(|shard| &shard.id).collect();
    let parents: BTreeSet<_> = listing.iter().flat_map(|shard| &shard.parents).collect();
    listing.iter().filter(move |shard| match target {
        InitialPosition::Latest => !parents.contains(&shard.id),
        _ => !shard.parents.iter().any(|parent| listed.contains(parent)),
    })
}

fn fresh_leases(survey: &Survey, target: InitialPosition, stamp: &str) -> BTreeMap<ShardId, Item> {
    let (at, start_time): (_, Option<SystemTime>) = match target {
        InitialPosition::TrimHorizon => (Checkpoint::TrimHorizon, None),
        InitialPosition::Latest => (Checkpoint::Latest, Some(survey.now)),
        InitialPosition::AtTimestamp(at) => (Checkpoint::AtTimestamp, Some(from_epoch_millis(at))),
    };
    // Above any that a paused worker may have seen on an earlier lease of the shard.
    let counter = epoch_millis(survey.now) / 1000;
    let fresh = |shard: &Shard| {
        let mut lease = item::encode(shard, &at, start_time, &survey.catalog.identity, counter);
        lease.insert(item::RESET_TO.into(), item::string(stamp));
        (shard.id.clone(), lease)
    };
    first_shards(&survey.listing, target).map(fresh).collect()
}

/// The writes of the first step that the table shows to be unfinished.
fn next_writes(
    leases: &[Lease],
    wanted: &BTreeMap<ShardId, Item>,
    stamp: &str,
    stamped: &Expectation,
) -> Vec<Write> {
    let is_fenced = |it: &&Lease| it.owner.is_none() && it.reset_to.as_deref() == Some(stamp);
    let unfenced = leases.iter().filter(|lease| !is_fenced(lease));
    let mut writes: Vec<_> = unfenced.map(|lease| fence(lease, stamp)).collect();

    if writes.is_empty() {
        let stored: BTreeMap<_, _> = leases.iter().map(|lease| (&lease.shard, lease)).collect();
        writes.extend(wanted.iter().filter_map(|(shard, fresh)| match stored.get(shard) {
            None => Some(Write::Create(fresh.clone())),
            Some(lease) => (!is_at(lease, fresh)).then(|| rewrite(lease, fresh)),
        }));
    }
    if writes.is_empty() {
        let others = leases.iter().filter(|lease| !wanted.contains_key(&lease.shard));
        writes.extend(others.map(|lease| Write::Delete(lease.shard.clone(), stamped.clone())));
    }
    writes
}

fn fence(lease: &Lease, stamp: &str) -> Write {
    let mut update = next_version(lease);
    update.set.push((item::RESET_TO, item::string(stamp)));
    update.remove.extend(item::PENDING_CHECKPOINT);
    update.remove.extend([item::OWNER, item::SESSION, item::REQUESTED_BY]);
    update.remove.extend([item::CHECKPOINT_OWNER, item::CHILDREN]);
    Write::Update(lease.shard.clone(), update)
}

fn is_at(lease: &Lease, fresh: &Item) -> bool {
    item::decode(fresh).ok().flatten().is_some_and(|fresh| {
        (&lease.checkpoint, lease.start_time, &lease.stream)
            == (&fresh.checkpoint, fresh.start_time, &fresh.stream)
    })
}

/// In place, which keeps the attributes that are not ours.
fn rewrite(lease: &Lease, fresh: &Item) -> Write {
    let mut update = next_version(lease);
    for name in item::POSITION {
        match fresh.get(name) {
            Some(value) => update.set.push((name, value.clone())),
            None => update.remove.push(name),
        }
    }
    Write::Update(lease.shard.clone(), update)
}
