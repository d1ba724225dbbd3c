//! What the engines announce to whoever listens.

use std::sync::Arc;

use serde::Serialize;

use crate::ShardId;

/// Every event, under its public name. The fields are its payload.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "name", content = "payload")]
pub enum Event {
    #[serde(rename = "producer.batch")]
    BatchSent { stream: String, records: usize, failed: usize, bytes: usize, seconds: f64 },
    #[serde(rename = "producer.retry")]
    Retry { stream: String, records: usize, code: String },
    #[serde(rename = "producer.failure")]
    Failure { stream: String, records: usize, code: String, message: String },

    #[serde(rename = "consumer.lease_gained")]
    LeaseGained {
        #[serde(flatten)]
        shard: ShardOrigin,
    },
    #[serde(rename = "consumer.lease_lost")]
    LeaseLost {
        #[serde(flatten)]
        shard: ShardOrigin,
        reason: &'static str,
    },
    #[serde(rename = "consumer.batch")]
    BatchProcessed {
        #[serde(flatten)]
        shard: ShardOrigin,
        records: usize,
        millis_behind_latest: u64,
        seconds: f64,
    },
    #[serde(rename = "consumer.checkpoint")]
    Checkpoint {
        #[serde(flatten)]
        shard: ShardOrigin,
        checkpoint: String,
        sub_sequence_number: u64,
    },
    #[serde(rename = "consumer.error")]
    ProcessorFailed {
        #[serde(flatten)]
        shard: ShardOrigin,
        message: String,
    },
    #[serde(rename = "consumer.stall")]
    Stall {
        #[serde(flatten)]
        shard: ShardOrigin,
        reason: String,
    },
}

/// Which shard, of which application, a consumer event is about.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ShardOrigin {
    pub stream: String,
    pub app: String,
    pub shard_id: ShardId,
}

/// Both methods are called from the engines' tasks, so neither may block.
pub trait Listener: Send + Sync {
    fn is_listening(&self) -> bool;
    fn hear(&self, event: Event);
}

/// Where an engine sends its events. By default, nowhere.
#[derive(Clone, Default)]
pub struct Events(Option<Arc<dyn Listener>>);

impl Events {
    pub fn to(listener: Arc<dyn Listener>) -> Self {
        Self(Some(listener))
    }

    /// Builds the event only if somebody listens.
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(listener) = self.0.as_ref().filter(|listener| listener.is_listening()) {
            listener.hear(event());
        }
    }
}
