//! What all of a worker's tasks share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::reader::{Budget, Registration};
use super::{Error, Processors, Settings, Stats};
use crate::clock::Clock;
use crate::events::Events;
use crate::lease::{Claimant, LeaseTable};
use crate::{LeaseStore, StreamService};

const SHORTEST_PATIENCE: Duration = Duration::from_secs(1);

/// The world, as a worker reaches it.
pub struct Environment {
    pub service: Arc<dyn StreamService>,
    pub store: Arc<dyn LeaseStore>,
    pub events: Events,
    pub clock: Clock,
    /// It must differ between workers, since it also names their sessions.
    pub seed: u64,
}

pub struct Context {
    pub settings: Settings,
    pub service: Arc<dyn StreamService>,
    pub table: LeaseTable,
    pub events: Events,
    pub claimant: Claimant,
    pub processors: Arc<dyn Processors>,
    /// One permit for each call to a processor that may be under way.
    pub calls: Semaphore,
    pub budget: Budget,
    pub registration: Registration,
    pub stats: Mutex<Stats>,
    pub random: Mutex<fastrand::Rng>,
    pub has_read: AtomicBool,
    pub has_advised_checkpoints: AtomicBool,
    pub stopping: CancellationToken,
    pub failure: Mutex<Option<Error>>,
    deadline: Mutex<Option<Instant>>,
    deadline_moved: Notify,
}

impl Context {
    pub fn new(settings: Settings, world: Environment, processors: Arc<dyn Processors>) -> Self {
        let mut random = fastrand::Rng::with_seed(world.seed);
        let session = format!("{:016x}", random.u64(..));
        Self {
            service: world.service,
            table: LeaseTable::new(world.store, (settings.failover / 4).max(SHORTEST_PATIENCE)),
            events: world.events,
            claimant: Claimant { worker_id: settings.worker_id.clone(), session },
            processors,
            calls: Semaphore::new(settings.concurrency.min(Semaphore::MAX_PERMITS)),
            budget: Budget::new(settings.max_prefetch_bytes),
            registration: Registration::default(),
            stats: Mutex::default(),
            random: Mutex::new(random),
            has_read: AtomicBool::new(false),
            has_advised_checkpoints: AtomicBool::new(false),
            stopping: CancellationToken::new(),
            failure: Mutex::default(),
            deadline: Mutex::default(),
            deadline_moved: Notify::new(),
            settings,
        }
    }

    pub fn seed(&self) -> u64 {
        self.random.lock().u64(..)
    }

    /// The earliest deadline stands.
    pub fn stop(&self, timeout: Option<Duration>) {
        let asked = Instant::now() + timeout.unwrap_or(self.settings.shutdown_timeout);
        let mut deadline = self.deadline.lock();
        *deadline = Some(deadline.map_or(asked, |earlier| earlier.min(asked)));
        self.deadline_moved.notify_one();
        self.stopping.cancel();
    }

    /// Stops the worker cleanly, and has `run` return the first such error.
    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
        self.stop(None);
    }

    pub async fn deadline_passed(&self) {
        loop {
            let deadline = *self.deadline.lock();
            tokio::select! {
                biased;
                () = self.deadline_moved.notified() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
            }
        }
    }

    pub fn mismatch(&self, evidence: String) -> Error {
        let (table, stream) = (self.table.name().into(), self.service.stream().into());
        Error::StreamMismatch { table, stream, evidence }
    }

    pub fn table_error(&self, verb: &str) -> impl Fn(crate::ServiceError) -> Error {
        move |cause| Error::Service {
            action: format!("{verb} lease table {}", self.table.name()),
            cause,
        }
    }

    pub fn stream_error(&self, verb: &str) -> impl Fn(crate::ServiceError) -> Error {
        move |cause| Error::Service {
            action: format!("{verb} stream {}", self.service.stream()),
            cause,
        }
    }
}
