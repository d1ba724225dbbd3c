//! One spell of holding one shard, and what it tells the world: stats, events and log lines.

use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::catalog::Catalog;
use super::context::Context;
use super::{Batch, Crash, ShardState, ShardStats, Totals};
use crate::ShardId;
use crate::events::{Event, ShardOrigin};
use crate::lease::{Checkpoint, HeldLease, LeaseLost};

pub struct Tenure {
    pub context: Arc<Context>,
    pub catalog: Arc<Catalog>,
    pub lease: Arc<HeldLease>,
    pub shard: ShardId,
}

impl Tenure {
    pub fn new(context: Arc<Context>, catalog: Arc<Catalog>, lease: Arc<HeldLease>) -> Arc<Self> {
        let shard = lease.lease().shard;
        Arc::new(Self { context, catalog, lease, shard })
    }

    /// "shardId-000000000000 of stream events"
    pub fn name(&self) -> String {
        format!("{} of stream {}", self.shard, self.context.service.stream())
    }

    pub fn began(&self) {
        let checkpoint = self.lease.stored_checkpoint().to_string();
        info!("took {} at {checkpoint}", self.name());
        let fresh = ShardStats { checkpoint, ..ShardStats::default() };
        self.context.stats.lock().shards.insert(self.shard.clone(), fresh);
        self.count(|_, totals| totals.leases_gained += 1);
        self.emit(|shard| Event::LeaseGained { shard });
    }

    pub fn ended(&self, reason: &'static str) {
        self.count(|_, totals| totals.leases_lost += 1);
        self.context.stats.lock().shards.remove(&self.shard);
        self.emit(|shard| Event::LeaseLost { shard, reason });
    }

    pub fn enter(&self, state: ShardState) {
        self.count(|shard, _| shard.state = state);
    }

    pub fn read(&self, batch: &Batch) {
        self.count(|shard, _| shard.lag = Some(batch.millis_behind_latest as f64 / 1000.0));
    }

    pub fn processed(&self, batch: &Batch, took: Duration) {
        let (records, millis_behind_latest) = (batch.records().len(), batch.millis_behind_latest);
        self.count(|shard, totals| {
            if let Some(last) = batch.records().last() {
                shard.position = Some(last.sequence_number.to_string());
            }
            shard.records += records as u64;
            totals.records += records as u64;
            totals.batches += 1;
        });
        let seconds = took.as_secs_f64();
        self.emit(|shard| Event::BatchProcessed { shard, records, millis_behind_latest, seconds });
    }

    pub fn crashed(&self, Crash(message): &Crash) {
        self.count(|_, totals| totals.crashes += 1);
        self.emit(|shard| Event::ProcessorFailed { shard, message: message.clone() });
    }

    pub fn dead_lettered(&self, at: &Checkpoint) {
        warn!("record {at} of {} went to the dead-letter handler", self.name());
        self.count(|_, totals| totals.dead_letters += 1);
    }

    /// Stores the checkpoint, unless the stored one is that far already.
    pub async fn checkpoint(&self, at: &Checkpoint, children: &[ShardId]) -> Result<(), LeaseLost> {
        if self.lease.stored_checkpoint() >= *at {
            return self.lease.ensure_held();
        }
        self.lease.checkpoint(at, children).await?;
        self.count(|shard, totals| {
            shard.checkpoint = self.lease.stored_checkpoint().to_string();
            totals.checkpoints += 1;
        });
        let sub_sequence_number = at.sub_sequence_number();
        self.emit(|shard| Event::Checkpoint {
            shard,
            checkpoint: at.to_string(),
            sub_sequence_number,
        });
        Ok(())
    }

    /// Reported once, and shown in the stats until the guard is dropped.
    pub fn stall(self: &Arc<Self>, reason: String) -> Stall {
        warn!("{} is stalled: {reason}", self.name());
        self.emit(|shard| Event::Stall { shard, reason: reason.clone() });
        self.count(|shard, _| shard.begin_stall(reason.clone()));
        Stall(self.clone(), reason)
    }

    pub fn count(&self, change: impl FnOnce(&mut ShardStats, &mut Totals)) {
        let stats = &mut *self.context.stats.lock();
        if let Some(shard) = stats.shards.get_mut(&self.shard) {
            change(shard, &mut stats.totals);
        }
    }

    fn emit(&self, event: impl FnOnce(ShardOrigin) -> Event) {
        self.context.events.emit(|| {
            event(ShardOrigin {
                stream: self.context.service.stream().into(),
                app: self.context.settings.app.clone(),
                shard_id: self.shard.clone(),
            })
        });
    }
}

pub struct Stall(Arc<Tenure>, String);

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.count(|shard, _| shard.end_stall(&self.1));
    }
}
