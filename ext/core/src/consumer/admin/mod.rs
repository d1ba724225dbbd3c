//! Looking at an application from outside, and moving it: `status` and `reset`.

mod lag;
mod reset;
mod status;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::catalog::Catalog;
use super::context::Context;
use super::origin::by_service_clock;
use super::retries::Retries;
use super::startup::check_java_table;
use super::{Assignment, Environment, Error, Processor, Processors, Settings};
use crate::clock::Clock;
use crate::error::code;
use crate::lease::Lease;
use crate::{Shard, ShardId};
pub use reset::Plan;
pub use status::{Row, Standing};

/// How many requests are under way at once.
const WAVE: usize = 32;
/// Someone is waiting, so a failure is soon reported. A table with little capacity takes longer.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_WHEN_THROTTLED: Duration = Duration::from_secs(60);

/// Reaches a stream and a lease table as a worker does, but takes no lease.
pub struct Admin {
    context: Context,
    clock: Clock,
}

/// The stream and its lease table, at one moment.
struct Survey {
    catalog: Catalog,
    /// By the service's clock.
    now: SystemTime,
    leases: Vec<Lease>,
    listing: Vec<Shard>,
}

struct NoProcessors;

impl Processors for NoProcessors {
    fn create(&self, _: Assignment) -> Box<dyn Processor> {
        unreachable!("no lease is taken")
    }
}

impl Admin {
    /// Of the settings, only `failover` matters.
    pub fn new(settings: Settings, world: Environment) -> Self {
        let clock = world.clock;
        Self { context: Context::new(settings, world, Arc::new(NoProcessors)), clock }
    }

    /// The stream's shards. It warns if nothing as old as `time` is kept.
    pub async fn shard_ids(&self, time: Option<SystemTime>) -> Result<Vec<ShardId>, Error> {
        let (catalog, listing, now) = self.look_at_stream().await?;
        time.inspect(|&time| catalog.warn_if_expired(&self.context, time, now));
        Ok(listing.into_iter().map(|shard| shard.id).collect())
    }

    async fn look_at_stream(&self) -> Result<(Catalog, Vec<Shard>, SystemTime), Error> {
        let look = || async {
            let (local, asked) = (self.clock.now(), Instant::now());
            let catalog = Catalog::look_up(&self.context).await?;
            let correct = |told| by_service_clock(local, told, Duration::ZERO, asked.elapsed());
            let now = catalog.summary.service_time.map_or(local, correct);
            let listing = catalog.list_shards(&self.context).await?;
            Ok((catalog, listing, now))
        };
        self.retrying(look).await
    }

    /// The scan comes first, so that the listing has every shard that the table knows.
    async fn survey(&self) -> Result<Survey, Error> {
        let leases = self.scan().await?;
        let (catalog, listing, now) = self.look_at_stream().await?;
        Ok(Survey { catalog, now, leases, listing })
    }

    async fn scan(&self) -> Result<Vec<Lease>, Error> {
        let Context { table, .. } = &self.context;
        let scan = || async {
            table.scan().await.map_err(|cause| match cause.is(code::RESOURCE_NOT_FOUND) {
                true => Error::NoTable { table: table.name().into() },
                false => self.context.table_error("read")(cause),
            })
        };
        self.retrying(scan).await
    }

    /// Refuses leases of another stream, as a worker would, but not those of an unfinished reset.
    async fn check(&self, catalog: &Catalog, leases: &[Lease]) -> Result<(), Error> {
        let unstamped = |lease: &Lease| Lease { reset_to: None, ..lease.clone() };
        catalog.check(&self.context, &leases.iter().map(unstamped).collect::<Vec<_>>())?;
        if is_java_only(leases) {
            self.retrying(|| check_java_table(&self.context, catalog, leases)).await?;
        }
        Ok(())
    }

    async fn retrying<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut retries = Retries::new(&self.context);
        loop {
            let error = match attempt().await {
                Err(error) if error.can_pass() => error,
                outcome => return outcome,
            };
            let throttled = matches!(&error, Error::Service { cause, .. } if cause.is_throttling());
            if retries.failing_for() > if throttled { PATIENCE_WHEN_THROTTLED } else { PATIENCE } {
                return Err(error);
            }
            retries.pause_quietly().await;
        }
    }
}

/// Whether no worker of ours has held any of these leases.
fn is_java_only(leases: &[Lease]) -> bool {
    !leases.is_empty() && leases.iter().all(|lease| lease.stream.is_none())
}
