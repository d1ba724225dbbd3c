//! What is logged about trouble that gives up no record, and how often.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::ServiceError;
use crate::error::code;

const WARN_OF_RETRIES_AFTER: Duration = Duration::from_secs(2);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Warnings {
    retries: Mutex<Option<RunOfRetries>>,
}

#[derive(Clone, Copy)]
struct RunOfRetries {
    latest: Instant,
    warn_at: Instant,
}

impl Warnings {
    /// Records that are retried without limit would otherwise fail in silence.
    pub fn note_retry(&self, stream: &str, error: &ServiceError, now: Instant) {
        let mut retries = self.retries.lock().unwrap_or_else(PoisonError::into_inner);
        let mut warn_at = match *retries {
            Some(run) if now < run.latest + BETWEEN_WARNINGS => run.warn_at,
            // It has been a long silence already, and time-outs come too far apart to make a run.
            _ if error.is(code::TIMEOUT) => now,
            _ => now + WARN_OF_RETRIES_AFTER,
        };
        if warn_at <= now {
            tracing::warn!("retrying records for stream {stream}: {error}");
            warn_at = now + BETWEEN_WARNINGS;
        }
        *retries = Some(RunOfRetries { latest: now, warn_at });
    }
}
