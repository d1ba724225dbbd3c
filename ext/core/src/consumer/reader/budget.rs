//! The bound on what a worker has read, or is reading, and not yet handed to a processor.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::Record;

/// A permit stands for this many bytes.
const UNIT: usize = 1024;
/// What a record takes in memory besides its key and data.
const RECORD_OVERHEAD: usize = size_of::<Record>() + 56;

pub struct Budget {
    all: Arc<Semaphore>,
    /// Shards whose processors are busy get only half, so hung ones cannot starve the rest.
    for_busy_shards: Arc<Semaphore>,
    half: u32,
}

#[derive(Default)]
pub struct Reservation(Vec<OwnedSemaphorePermit>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let half = (bytes / UNIT / 2).clamp(1, u32::MAX as usize / 16);
        let (all, for_busy_shards) = (Semaphore::new(half * 2).into(), Semaphore::new(half).into());
        Self { all, for_busy_shards, half: half as u32 }
    }

    /// The most that one page should take.
    pub fn page_bytes(&self) -> usize {
        self.half as usize * UNIT
    }

    /// `wanted` is cancelled once the shard's processor is waiting for the page.
    pub async fn reserve(&self, bytes: usize, wanted: &CancellationToken) -> Reservation {
        let units = bytes.div_ceil(UNIT).min(self.half as usize) as u32;
        let acquire =
            async |from: &Arc<Semaphore>| from.clone().acquire_many_owned(units).await.ok();
        let ahead = wanted.run_until_cancelled(acquire(&self.for_busy_shards)).await.flatten();
        Reservation(ahead.into_iter().chain(acquire(&self.all).await).collect())
    }
}

impl Reservation {
    /// Gives back what a page turned out not to need.
    pub fn shrink_to(&mut self, bytes: usize) {
        for permit in &mut self.0 {
            permit.split(permit.num_permits().saturating_sub(bytes.div_ceil(UNIT)));
        }
    }
}

pub fn weight(records: &[Record]) -> usize {
    let key_bytes = |record: &Record| record.partition_key.as_ref().map_or(0, |key| key.len());
    records.iter().map(|record| record.data.len() + key_bytes(record) + RECORD_OVERHEAD).sum()
}
