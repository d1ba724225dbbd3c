//! Whoever receives a shard's records: a Ruby object, an HTTP endpoint, a child process.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Checkpointer, Reporter};
use crate::lease::Checkpoint;
use crate::{Record, ShardId};

pub type Outcome = Result<(), Crash>;

/// A call failed. The processor logs why, since only it has the details.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crash(pub String);

#[async_trait]
pub trait Processors: Send + Sync {
    /// Called when a shard is taken, and again after each crash.
    fn create(&self, assignment: Assignment) -> Box<dyn Processor>;

    /// Takes the one record of a batch that has just failed alone. An error keeps it in the shard.
    async fn dead_letter(&self, _shard: &ShardId, _batch: Batch) -> Outcome {
        Err(Crash("there is no dead-letter destination".into()))
    }

    /// Whether they tell their [`Reporter`] of stalls. Otherwise a long call counts as one.
    fn report_stalls(&self) -> bool {
        false
    }
}

/// Calls never overlap. One is dropped midway only when the worker's shutdown runs out of time.
#[async_trait]
pub trait Processor: Send {
    async fn init(&mut self) -> Outcome;
    async fn process(&mut self, batch: Batch) -> Outcome;
    async fn shutdown(&mut self, reason: ShutdownReason) -> Outcome;

    /// Runs between batches, and is dropped when the next is ready. It returns only on a crash.
    async fn idle(&mut self) -> Crash {
        std::future::pending().await
    }
}

#[derive(Clone)]
pub struct Assignment {
    pub shard: ShardId,
    pub resumes_from: Checkpoint,
    pub checkpointer: Checkpointer,
    pub reporter: Reporter,
    /// Cancelled on a stop, a hand-off or the loss of the lease. `shutdown` follows the current call.
    pub leaving: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShutdownReason {
    /// The shard has ended. It is offered again until the last record is checkpointed.
    Terminate,
    /// The lease is lost, or the processor crashed. It cannot checkpoint.
    Zombie,
    /// A stop or a hand-off. It may checkpoint.
    Requested,
}

/// Consecutive records of one shard, unpacked. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    page: Arc<Vec<Record>>,
    range: Range<usize>,
    pub millis_behind_latest: u64,
    /// Whether no record follows these in the shard.
    pub shard_end: bool,
}

impl Batch {
    pub fn new(records: Vec<Record>, millis_behind_latest: u64, shard_end: bool) -> Self {
        Self { range: 0..records.len(), page: Arc::new(records), millis_behind_latest, shard_end }
    }

    #[inline]
    pub fn records(&self) -> &[Record] {
        &self.page[self.range.clone()]
    }

    /// About the memory that its records take.
    pub fn weight(&self) -> usize {
        super::reader::weight(self.records())
    }

    /// Keeps the first `count` records, and returns the others if there are any.
    pub(super) fn split_off(&mut self, count: usize) -> Option<Self> {
        let cut = self.range.start + count;
        let rest =
            (cut < self.range.end).then(|| Self { range: cut..self.range.end, ..self.clone() })?;
        self.range.end = cut;
        self.shard_end = false;
        Some(rest)
    }
}
