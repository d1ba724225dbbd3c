//! One member of a fleet, from start to stop.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::warn;

use super::context::{Context, Environment};
use super::coordinator::Coordinator;
use super::startup::{Started, start};
use super::{Error, Processors, Settings, Stats};
use crate::lease::java_leader;

/// Clones control the same worker.
#[derive(Clone)]
pub struct Worker {
    context: Arc<Context>,
    started: Started,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopped {
    Cleanly,
    /// The leases that it still held are left to expire.
    OutOfTime,
}

impl Worker {
    /// On an empty table, `LATEST` means this moment.
    pub fn new(settings: Settings, world: Environment, processors: Arc<dyn Processors>) -> Self {
        let started = Started(world.clock.now(), Instant::now());
        Self { context: Arc::new(Context::new(settings, world, processors)), started }
    }

    /// Call it once. Dropping the future abandons the leases, as a crash would.
    pub async fn run(&self) -> Result<Stopped, Error> {
        let stopped = tokio::select! {
            biased;
            () = self.work() => Stopped::Cleanly,
            () = self.context.deadline_passed() => {
                warn!("the shutdown ran out of time, so the leases still held are left to expire");
                Stopped::OutOfTime
            }
        };
        self.context.failure.lock().take().map_or(Ok(stopped), Err)
    }

    /// Has `run` finish the batches under way and release the leases. It returns at once.
    pub fn stop(&self, timeout: Option<Duration>) {
        self.context.stop(timeout);
    }

    pub fn is_stopping(&self) -> bool {
        self.context.stopping.is_cancelled()
    }

    pub fn stats(&self) -> Stats {
        self.context.stats.lock().clone()
    }

    async fn work(&self) {
        let context = &self.context;
        let (catalog, origin) =
            match context.stopping.run_until_cancelled(start(context, self.started)).await {
                Some(Ok(found)) => found,
                Some(Err(error)) => return context.fail(error),
                None => return,
            };
        let rival = async {
            let leader = java_leader::detect(context.table.store(), &context.settings.app).await;
            context.fail(Error::JavaLeader { table: context.table.name().into(), leader });
        };
        tokio::join!(
            biased;
            Coordinator::new(context.clone(), catalog, origin).run(),
            context.stopping.run_until_cancelled(rival),
        );
    }
}
