//! Kinesis, as the engines see it.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::error::Result;
use crate::{Entry, Record, SequenceNumber, Shard, ShardId};

/// One stream. Each call is a single attempt, bounded in time; retrying is up to the engines.
#[async_trait]
pub trait StreamService: Send + Sync {
    /// The name or ARN, as the user gave it.
    fn stream(&self) -> &str;

    async fn describe(&self) -> Result<StreamSummary>;

    /// Every retained shard, open or closed, from all pages of the listing.
    async fn list_shards(&self) -> Result<Vec<Shard>>;

    async fn put_record(&self, entry: &Entry) -> Result<Placement>;

    /// Exactly one outcome for each entry, in the same order: the shard that took it, or why none did.
    async fn put_records(&self, entries: &[Entry]) -> Result<Vec<Result<ShardId>>>;

    async fn shard_iterator(&self, shard: &str, from: &StartingPoint) -> Result<String>;

    async fn get_records(&self, iterator: &str, limit: usize) -> Result<Page>;

    /// Looks up the enhanced fan-out consumer of this name, and registers it if there is none.
    async fn fan_out_consumer(&self, stream_arn: &str, name: &str) -> Result<FanOutConsumer>;

    /// The pages end when the subscription expires. The caller watches for silence between them.
    async fn subscribe(
        &self,
        consumer_arn: &str,
        shard: &str,
        from: &StartingPoint,
    ) -> Result<BoxStream<'static, Result<Page>>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamSummary {
    pub arn: String,
    pub created_at: Option<SystemTime>,
    pub retention: Duration,
    pub max_record_bytes: usize,
    /// False on an `AUTO` stream, where keys do not choose the shard.
    pub placed_by_key: bool,
    /// The service's clock when it answered, rounded down to a second, if it told.
    pub service_time: Option<SystemTime>,
}

/// Where an entry landed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub shard_id: ShardId,
    pub sequence_number: SequenceNumber,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StartingPoint {
    TrimHorizon,
    Latest,
    AtTimestamp(SystemTime),
    AtSequenceNumber(SequenceNumber),
    AfterSequenceNumber(SequenceNumber),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// As stored: aggregates are still packed.
    pub records: Vec<Record>,
    /// The next iterator or, in a subscription, the continuation sequence number.
    /// None at the end of a closed shard.
    pub next: Option<String>,
    pub millis_behind_latest: u64,
    /// Given with the last page, though not by every emulator.
    pub child_shards: Vec<Shard>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FanOutConsumer {
    pub arn: String,
    pub active: bool,
}
