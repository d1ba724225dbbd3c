//! A run of failed requests: the pauses between them, and how much is said about them.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{debug, error, warn};

use super::Error;
use super::context::Context;
use crate::backoff::Backoff;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(30);
/// Blips are routine, and so is some throttling on a shard that several applications read.
const QUIET_FOR_BLIPS: Duration = Duration::from_millis(500);
const QUIET_FOR_THROTTLING: Duration = Duration::from_secs(15);

pub struct Retries {
    backoff: Backoff,
    since: Instant,
    next_complaint: Instant,
}

impl Retries {
    pub fn new(context: &Context) -> Self {
        let (backoff, now) =
            (Backoff::new(FIRST_PAUSE, LONGEST_PAUSE, context.seed()), Instant::now());
        Self { backoff, since: now, next_complaint: now }
    }

    pub fn failing_for(&self) -> Duration {
        self.since.elapsed()
    }

    /// For a caller that will report the failure itself.
    pub async fn pause_quietly(&mut self) {
        self.backoff.pause().await;
    }

    /// Logs the failure if it is time to, and returns the pause before the next attempt.
    pub fn after(&mut self, failure: &Error) -> Duration {
        let quiet = match failure {
            Error::Service { cause, .. } if cause.is_throttling() => Some(QUIET_FOR_THROTTLING),
            Error::Service { cause, .. } if cause.is_retryable() => Some(QUIET_FOR_BLIPS),
            _ => None,
        };
        let now = Instant::now();
        if now < self.next_complaint || quiet.is_some_and(|quiet| self.failing_for() < quiet) {
            debug!("{failure} (will retry)");
        } else {
            self.next_complaint = now + BETWEEN_COMPLAINTS;
            match quiet {
                Some(_) => warn!("{failure} (will retry)"),
                None => error!("{failure} (will retry)"),
            }
        }
        self.backoff.next_pause()
    }
}
