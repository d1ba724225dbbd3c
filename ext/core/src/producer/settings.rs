//! What a producer is made from.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::MIB;
use crate::backoff::Backoff;
use crate::events::Events;
use crate::{StreamService, seconds};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const SHORTEST_RETRY_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub send_size: usize,
    #[serde(with = "seconds")]
    pub send_every: Duration,
    pub queue_size: usize,
    pub max_buffer_bytes: usize,
    pub worker_count: usize,
    /// None for no limit.
    pub retries: Option<u64>,
    #[serde(with = "seconds")]
    pub retry_interval: Duration,
    pub ordered: bool,
    pub aggregate: bool,
    pub disposal: Disposal,
}

/// Where given-up records go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disposal {
    /// They are logged, and stay in the buffer until a caller takes them.
    Hold,
    /// To a handler. What it does not take is held.
    Handler,
    /// As `Handler`, which also hears of each request that will be retried.
    HandlerWithRetries,
    /// The caller kept its own copy and needs only the ids. A failed request stops the producer.
    Caller,
}

#[derive(Clone)]
pub struct Context {
    pub service: Arc<dyn StreamService>,
    pub events: Events,
    pub seed: u64,
}

impl Settings {
    /// A request is encoded whole, so those in flight get only a share of the buffer's size.
    pub(super) fn bytes_in_flight(&self) -> usize {
        self.max_buffer_bytes / 4
    }

    /// Below the limit of every version of the service. Only a lone record can exceed it.
    pub(super) fn request_bytes(&self) -> usize {
        // Aggregates are one more copy.
        let copies = 1 + usize::from(self.aggregate);
        (self.bytes_in_flight() / self.worker_count / copies).clamp(MIB / 4, 4 * MIB)
    }

    pub(super) fn may_retry(&self, failures: u32) -> bool {
        self.retries.is_none_or(|retries| u64::from(failures) <= retries)
    }

    pub(super) fn longest_pause(&self) -> Duration {
        self.retry_interval.max(SHORTEST_RETRY_INTERVAL)
    }

    /// The pause that follows this many failures.
    pub(super) fn pause(&self, failures: u32, seed: u64) -> Duration {
        const DOUBLINGS: u32 = 24;
        let mut pauses = Backoff::new(FIRST_PAUSE, self.longest_pause(), seed);
        (1..failures.min(DOUBLINGS)).fold(pauses.next_pause(), |_, _| pauses.next_pause())
    }
}
