//! What is logged about trouble that gives up no record, and how often.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::shard_map::Listing;
use crate::ServiceError;
use crate::error::{Result, code};

const WARN_OF_RETRIES_AFTER: Duration = Duration::from_secs(2);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(30);

/// The jobs of a sync producer share one.
#[derive(Default)]
pub struct Warnings {
    told_of_listing: AtomicBool,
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

    pub fn note_listing(&self, stream: &str, listing: &Result<Listing>) {
        if let Some(obstacle) = obstacle_to_packing(listing)
            && !self.told_of_listing.swap(true, Ordering::Relaxed)
        {
            tracing::warn!("sending records to stream {stream} singly: {obstacle}");
        }
    }
}

fn obstacle_to_packing(listing: &Result<Listing>) -> Option<String> {
    match listing {
        Ok(listing) if listing.placed_by_key => None,
        Ok(_) => Some("its record distribution is AUTO, where readers drop aggregates".into()),
        Err(error) if error.is_retryable() => None,
        Err(error) => Some(format!(
            "aggregation needs kinesis:ListShards and kinesis:DescribeStreamSummary ({error})"
        )),
    }
}
