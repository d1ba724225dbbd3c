//! Where a lease starts reading, until it has a checkpoint.

use std::time::{Duration, SystemTime};

use super::InitialPosition;
use crate::clock::from_epoch_millis;
use crate::lease::{Checkpoint, Lease};

#[derive(Clone, Copy)]
pub struct Origin {
    pub configured: InitialPosition,
    /// When this worker started, by the service's clock: its reading of `LATEST`.
    pub started_at: SystemTime,
}

impl Origin {
    /// For a new lease. The table knows best: only an empty one leaves it to the settings.
    pub fn of_new(
        &self,
        parents: &[&Lease],
        earliest: Option<&Lease>,
    ) -> (Checkpoint, Option<SystemTime>) {
        // Java workers ignore the time, and TRIM_HORIZON keeps them from skipping to the tip.
        if let Some(time) = parents.iter().map(|parent| self.start_time(parent)).min() {
            return (Checkpoint::TrimHorizon, time);
        }
        match (earliest, self.configured) {
            (Some(lease), _) => match (self.start_time(lease), &lease.checkpoint) {
                (Some(time), at @ (Checkpoint::Latest | Checkpoint::AtTimestamp)) => {
                    (at.clone(), Some(time))
                }
                (time, _) => (Checkpoint::TrimHorizon, time),
            },
            (None, InitialPosition::Latest) => (Checkpoint::Latest, Some(self.started_at)),
            (None, InitialPosition::TrimHorizon) => (Checkpoint::TrimHorizon, None),
            (None, InitialPosition::AtTimestamp(millis)) => {
                (Checkpoint::AtTimestamp, Some(from_epoch_millis(millis)))
            }
        }
    }

    /// For a lease that is being taken. Java leases a shard at `LATEST` only while it is open. If it
    /// has closed since, its children hold nothing but later records, and must inherit no time.
    pub fn of_taken(&self, lease: &Lease, is_open: impl FnOnce() -> bool) -> Option<SystemTime> {
        let is_unpinned = lease.checkpoint == Checkpoint::Latest && lease.start_time.is_none();
        self.start_time(lease).filter(|_| !is_unpinned || is_open())
    }

    /// The lease that starts first.
    pub fn earliest<'a>(&self, leases: &'a [Lease]) -> Option<&'a Lease> {
        leases.iter().min_by_key(|lease| self.start_time(lease))
    }

    /// A Java worker stores no time, so the first of ours to take its lease supplies one.
    pub fn start_time(&self, lease: &Lease) -> Option<SystemTime> {
        lease.start_time.or(match (&lease.checkpoint, self.configured) {
            (Checkpoint::Latest, _) => Some(self.started_at),
            (Checkpoint::AtTimestamp, InitialPosition::AtTimestamp(millis)) => {
                Some(from_epoch_millis(millis))
            }
            _ => None,
        })
    }
}

/// Corrects a local time by a reply that was asked for and received so long after it. The service
/// tells only whole seconds, so a clock that agrees with a prompt reply is trusted for the fraction.
pub fn by_service_clock(
    local: SystemTime,
    service_time: SystemTime,
    asked: Duration,
    received: Duration,
) -> SystemTime {
    const SECOND: Duration = Duration::from_secs(1);
    let (earliest, latest) = (service_time - received, service_time + SECOND - asked);
    let agrees = received - asked < SECOND && (earliest..latest).contains(&local);
    if agrees { local } else { earliest }
}
