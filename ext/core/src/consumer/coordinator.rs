//! The loop that scans the lease table, keeps it in step with the stream, and claims a fair share.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep_until};

use super::Error;
use super::catalog::Catalog;
use super::claims::{Change, Claims};
use super::context::Context;
use super::origin::Origin;
use super::retries::Retries;
use crate::Shard;
use crate::error::code;
use crate::lease::Lease;
use crate::lease::balance::{Policy, Sighting, scan_interval};
use crate::lease::lineage::Lineage;
use crate::lease::liveness::Liveness;

/// How many writes are under way at once.
const WAVE: usize = 16;
/// The most that one scan is trusted for. By then others have been writing too.
const MOST_WRITES_A_ROUND: usize = 512;
const AFTER_REFUSED_CLEAN_UP: Duration = Duration::from_secs(3600);

pub struct Coordinator {
    context: Arc<Context>,
    catalog: Arc<Catalog>,
    origin: Origin,
    claims: Claims,
    liveness: Liveness,
    listing: Arc<[Shard]>,
    relist_at: Instant,
    clean_up_at: Instant,
    interval: Duration,
}

impl Coordinator {
    pub fn new(context: Arc<Context>, catalog: Catalog, origin: Origin) -> Self {
        let catalog = Arc::new(catalog);
        Self {
            claims: Claims::new(context.clone(), catalog.clone(), origin),
            context,
            catalog,
            origin,
            liveness: Liveness::default(),
            listing: Arc::default(),
            relist_at: Instant::now(),
            clean_up_at: Instant::now(),
            interval: Duration::ZERO,
        }
    }

    /// Returns once the worker has been stopped and every shard has wound down.
    pub async fn run(mut self) {
        let context = self.context.clone();
        let (mut retries, mut settled) = (None, false);
        while !context.stopping.is_cancelled() {
            let pause = match self.round().await {
                Ok(pause) => {
                    settled |= !pause.is_zero();
                    (retries, context.stats.lock().stall) = (None, None);
                    pause
                }
                Err(error) if is_worth_retrying(&error, settled) => {
                    let retries = retries.get_or_insert_with(|| Retries::new(&context));
                    if retries.failing_for() >= context.settings.stall_after {
                        context.stats.lock().stall = Some(error.to_string());
                    }
                    // Each round begins with a scan, and more of those would deepen any throttling.
                    retries.after(&error).max(self.interval)
                }
                Err(error) => {
                    context.fail(error);
                    break;
                }
            };
            self.wait(pause).await;
        }
        self.claims.wind_down().await;
    }

    async fn wait(&mut self, pause: Duration) {
        let began = Instant::now();
        let mut until = began + pause;
        loop {
            let change = tokio::select! {
                biased;
                () = self.context.stopping.cancelled() => return,
                change = self.claims.next_change() => change,
                () = sleep_until(until) => return,
            };
            match change {
                // If this fails, the next scan finds the lease still reserved.
                Change::HandedOver(lease) => drop(self.claims.take_handed_over(&lease).await),
                Change::ShardDone => {
                    // A test waits for a drain, whose scans are free.
                    let share = if self.context.settings.drain { 1000 } else { 50 };
                    until = until.min(began + self.interval / share);
                }
            }
        }
    }

    /// Returns the pause before the next one.
    async fn round(&mut self) -> Result<Duration, Error> {
        let context = self.context.clone();
        let unless_stopped = &context.stopping;
        let Some(leases) = unless_stopped.run_until_cancelled(self.scan()).await.transpose()?
        else {
            return Ok(Duration::ZERO);
        };
        let listed = match unless_stopped.run_until_cancelled(self.relist(&leases)).await {
            None => return Ok(Duration::ZERO),
            // Failover need not wait for a new listing.
            Some(Err(error @ Error::Service { .. })) if !self.listing.is_empty() => Err(error),
            Some(listed) => Ok(listed?),
        };
        let listing = self.listing.clone();
        let lineage = Lineage::trace(&leases, &listing);

        // Only a lease that a scan has shown is taken, since that scan also shows its descendants.
        let more_to_take = self.balance(&leases, &lineage).await?;
        let created = self.create(&leases, &lineage).await?;
        self.clean_up(&lineage).await;

        let nothing_ahead = lineage.missing.is_empty() && !lineage.listing_is_behind;
        if context.settings.drain && nothing_ahead && self.claims.has_drained(&lineage.readable) {
            context.stop(None);
        }
        listed?;
        Ok(if created || more_to_take { Duration::ZERO } else { self.interval })
    }

    async fn scan(&mut self) -> Result<Vec<Lease>, Error> {
        let context = &self.context;
        let leases = context.table.scan().await.map_err(context.table_error("read"))?;
        self.catalog.check(context, &leases)?;
        self.liveness.observe(&leases, Instant::now());
        self.claims.compare_with(&leases);
        Ok(leases)
    }

    async fn relist(&mut self, leases: &[Lease]) -> Result<(), Error> {
        let context = &self.context;
        // A stream that is still being created can be listed with no shards.
        if Instant::now() >= self.relist_at || self.listing.is_empty() {
            self.listing = self.catalog.list_shards(context).await?.into();
            self.relist_at = Instant::now() + context.settings.listing_interval;
        } else if Lineage::trace(leases, &self.listing).listing_is_behind {
            self.listing = self.catalog.follow_reshard(context, &self.listing).await?.into();
        }
        Ok(())
    }

    /// Returns whether it stopped short of its share only because the scan had grown old.
    async fn balance(&mut self, leases: &[Lease], lineage: &Lineage<'_>) -> Result<bool, Error> {
        let (context, now) = (self.context.clone(), Instant::now());
        let readable = lineage.readable.iter().filter(|lease| !self.claims.is_drained(lease));
        let sight = |&lease| Sighting {
            lease,
            silence: self.liveness.silence(lease, now),
            running_here: self.claims.is_running(lease),
        };
        let sightings: Vec<_> = readable.map(sight).collect();
        let policy = Policy {
            session: &context.claimant.session,
            failover: context.settings.failover,
            most_leases: context.settings.max_leases,
            most_moves: context.settings.max_lease_moves,
        };
        let plan = policy.plan(&sightings, &mut context.random.lock());
        let jitter = context.random.lock().f64();
        self.interval = scan_interval(leases.len(), sightings.len(), plan.workers, jitter);

        let (claims, listing) = (&self.claims, &self.listing);
        let won = in_waves(&context, &plan.candidates, plan.wanted, |claim| {
            claims.claim(*claim, listing)
        });
        Ok(won.await? == MOST_WRITES_A_ROUND)
    }

    /// Returns whether the table has more leases than the scan showed.
    async fn create(&self, leases: &[Lease], lineage: &Lineage<'_>) -> Result<bool, Error> {
        let context = &self.context;
        let mut missing: Vec<_> = lineage.missing.iter().collect();
        // The first lease of a table settles where the application starts, and the others follow it.
        missing.truncate(if leases.is_empty() { 1 } else { usize::MAX });
        context.random.lock().shuffle(&mut missing);

        let earliest = self.origin.earliest(leases);
        let created = in_waves(context, &missing, missing.len(), |(shard, parents)| {
            let (at, start_time) = self.origin.of_new(parents, earliest);
            async move {
                let (stream, seed) = (&self.catalog.identity, context.seed());
                let created = context.table.create(shard, &at, start_time, stream, seed);
                created.await.map_err(context.table_error("write to"))
            }
        });
        Ok(created.await? > 0)
    }

    /// Nothing depends on it, so a failure is only logged.
    async fn clean_up(&mut self, lineage: &Lineage<'_>) {
        if Instant::now() < self.clean_up_at {
            return;
        }
        let context = &self.context;
        let spent = lineage.spent.iter().filter(|_| context.settings.clean_up_leases);
        let mut leases: Vec<_> = spent.chain(&lineage.resurrected).collect();
        context.random.lock().shuffle(&mut leases);
        let deleted = in_waves(context, &leases, leases.len(), |lease| async move {
            context.table.delete(lease).await.map_err(context.table_error("clean up"))
        });
        if let Err(error) = deleted.await
            && !error.can_pass()
        {
            tracing::warn!("{error} (finished leases are kept for now)");
            self.clean_up_at = Instant::now() + AFTER_REFUSED_CLEAN_UP;
        }
    }
}

/// `settled` is whether the worker's start-up is over.
fn is_worth_retrying(error: &Error, settled: bool) -> bool {
    let Error::Service { cause, .. } = error else { return false };
    // The stream and the table have been found, but word of a new one takes a moment to spread.
    settled || cause.is_retryable() || cause.is(code::RESOURCE_NOT_FOUND)
}

/// Tries conditional writes until `wanted` have passed, or until so many have been refused that
/// other workers are plainly at the same job. Returns how many passed.
async fn in_waves<'a, T, F: Future<Output = Result<bool, Error>>>(
    context: &Context,
    mut candidates: &'a [T],
    wanted: usize,
    write: impl Fn(&'a T) -> F,
) -> Result<usize, Error> {
    let wanted = wanted.min(MOST_WRITES_A_ROUND);
    let (mut passed, mut refused) = (0, 0);
    while passed < wanted && refused < WAVE + passed && !context.stopping.is_cancelled() {
        let (wave, rest) = candidates.split_at((wanted - passed).min(WAVE).min(candidates.len()));
        if wave.is_empty() {
            break;
        }
        candidates = rest;
        for outcome in join_all(wave.iter().map(&write)).await {
            *(if outcome? { &mut passed } else { &mut refused }) += 1;
        }
    }
    Ok(passed)
}
