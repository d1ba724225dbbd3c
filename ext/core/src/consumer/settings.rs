//! What a worker is told, and the defaults.

use std::time::Duration;

use serde::Deserialize;

use crate::lease_store::Billing;
use crate::{ShardId, seconds};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub app: String,
    pub worker_id: String,
    pub initial_position: InitialPosition,

    #[serde(with = "seconds")]
    pub failover: Duration,
    pub max_leases: usize,
    /// The most leases to take from live workers after one scan.
    pub max_lease_moves: usize,
    pub clean_up_leases: bool,
    pub billing: Billing,
    #[serde(with = "seconds")]
    pub listing_interval: Duration,

    pub fan_out: bool,
    /// The name or ARN of the registered consumer. By default it is named after the application.
    pub fan_out_consumer: Option<String>,
    pub max_records: usize,
    pub max_prefetch_bytes: usize,
    /// The pause between reads of a shard that is caught up.
    #[serde(with = "seconds")]
    pub idle: Duration,

    pub concurrency: usize,
    pub deliver_empty_batches: bool,
    pub auto_checkpoint: bool,
    /// Narrows a batch down after `max_attempts`. It implies `auto_checkpoint`.
    pub dead_letter: bool,
    pub max_attempts: u64,
    /// The first pause before a processor that crashed is replaced.
    #[serde(with = "seconds")]
    pub crash_backoff: Duration,
    #[serde(with = "seconds")]
    pub stall_after: Duration,
    #[serde(with = "seconds")]
    pub shutdown_timeout: Duration,

    /// Stops once every shard has been read to its newest record, or a processor has crashed.
    /// An ended shard is then finished even if its processor never checkpoints.
    pub drain: bool,
    /// A drain also stops, in each shard, with the first page that reaches this millisecond.
    pub drain_until: Option<u64>,
    /// Hides the stream's other shards, for a worker with a lease table to itself.
    pub only_shard: Option<ShardId>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            app: String::new(),
            worker_id: String::new(),
            initial_position: InitialPosition::Latest,
            failover: Duration::from_secs(10),
            max_leases: usize::MAX,
            max_lease_moves: usize::MAX,
            clean_up_leases: true,
            billing: Billing::OnDemand,
            listing_interval: Duration::from_secs(60),
            fan_out: false,
            fan_out_consumer: None,
            max_records: 10_000,
            max_prefetch_bytes: 64 << 20,
            idle: Duration::from_secs(1),
            concurrency: 64,
            deliver_empty_batches: false,
            auto_checkpoint: false,
            dead_letter: false,
            max_attempts: 5,
            crash_backoff: Duration::from_millis(500),
            stall_after: Duration::from_secs(60),
            shutdown_timeout: Duration::from_secs(25),
            drain: false,
            drain_until: None,
            only_shard: None,
        }
    }
}

/// Where an application starts if its table is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum InitialPosition {
    Latest,
    TrimHorizon,
    /// In milliseconds since the epoch.
    AtTimestamp(u64),
}
