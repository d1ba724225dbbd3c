//! Processors as users write them, which tell the ledger what they are given and what they commit.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use telekinesis_core::consumer::{
    Assignment, Batch, Crash, Outcome, Processor, Processors, ShutdownReason, Through,
};
use telekinesis_core::lease::Position;
use telekinesis_core::{Record, ShardId};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::fleet::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Commits and checkpoints each batch.
    Prompt,
    /// Commits each batch, and leaves checkpoints to the engine or to nobody.
    Passive,
    /// Holds records in memory, and commits them on a timer and in `shutdown`.
    Buffering,
    /// As `Buffering`, but does nothing in `shutdown`.
    TimerOnly,
}

/// How long a call takes, and how it ends. It is given a batch's serial numbers, if there is one.
pub type Mishaps = Arc<dyn Fn(&[usize]) -> (Duration, Outcome) + Send + Sync>;

#[derive(Clone)]
pub struct Application {
    pub world: Arc<World>,
    pub worker: String,
    pub style: Style,
    pub mishaps: Mishaps,
}

pub const FLUSH_INTERVAL: Duration = Duration::from_secs(7);

pub fn serial(record: &Record) -> usize {
    usize::from_be_bytes(record.data[..size_of::<usize>()].try_into().unwrap())
}

#[async_trait]
impl Processors for Application {
    fn create(&self, assignment: Assignment) -> Box<dyn Processor> {
        let mut ledger = self.world.ledger.lock();
        let live = ledger.processors.entry(assignment.shard.clone()).or_default();
        *live += 1;
        ledger.overlaps += usize::from(*live > 1);

        let buffer =
            Arc::new(Buffer { application: self.clone(), assignment, held: Mutex::default() });
        let timer = matches!(self.style, Style::Buffering | Style::TimerOnly)
            .then(|| AbortOnDropHandle::new(tokio::spawn(buffer.clone().flush_on_a_timer())));
        Box::new(ShardProcessor { buffer, _timer: timer })
    }

    async fn dead_letter(&self, _: &ShardId, batch: Batch) -> Outcome {
        let serial = serial(&batch.records()[0]);
        self.world.dead_letters.lock().push(serial);
        self.world.ledger.lock().records[serial].is_committed = true;
        Ok(())
    }
}

struct Buffer {
    application: Application,
    assignment: Assignment,
    held: Mutex<(Vec<usize>, Option<Position>)>,
}

impl Buffer {
    fn commit(&self) -> Option<Position> {
        let (serials, last) = std::mem::take(&mut *self.held.lock());
        let mut ledger = self.application.world.ledger.lock();
        serials.into_iter().for_each(|serial| ledger.records[serial].is_committed = true);
        last
    }

    async fn checkpoint(&self, through: Through) -> Outcome {
        let stored = self.assignment.checkpointer.checkpoint(through).await;
        stored.map_err(|refusal| Crash(refusal.to_string()))
    }

    async fn flush_on_a_timer(self: Arc<Self>) {
        loop {
            sleep(FLUSH_INTERVAL).await;
            if let Some(last) = self.commit() {
                self.checkpoint(Through::Position(last)).await.ok();
            }
        }
    }

    async fn suffer(&self, serials: &[usize]) -> Outcome {
        let (time, outcome) = (self.application.mishaps)(serials);
        if !time.is_zero() {
            sleep(time).await;
        }
        outcome
    }
}

struct ShardProcessor {
    buffer: Arc<Buffer>,
    _timer: Option<AbortOnDropHandle<()>>,
}

#[async_trait]
impl Processor for ShardProcessor {
    async fn init(&mut self) -> Outcome {
        self.buffer.suffer(&[]).await
    }

    async fn process(&mut self, batch: Batch) -> Outcome {
        let Buffer { application: Application { world, worker, style, .. }, held, .. } =
            &*self.buffer;
        let serials: Vec<_> = batch.records().iter().map(serial).collect();
        world.note(|| format!("{worker} got {serials:?}"));
        let mut given = held.lock().0.clone();
        for &serial in &serials {
            world.ledger.lock().deliver(worker, serial, &given);
            given.push(serial);
        }
        self.buffer.suffer(&serials).await?;

        if let Some(last) = batch.records().last() {
            let mut held = held.lock();
            held.0.extend(serials);
            held.1 = Some(Position::of(last));
        }
        if matches!(style, Style::Prompt | Style::Passive) {
            self.buffer.commit();
        }
        match style {
            Style::Prompt => self.buffer.checkpoint(Through::Delivered).await,
            _ => Ok(()),
        }
    }

    async fn shutdown(&mut self, reason: ShutdownReason) -> Outcome {
        self.buffer.suffer(&[]).await?;
        if self.buffer.application.style == Style::Buffering && reason != ShutdownReason::Zombie {
            self.buffer.commit();
            self.buffer.checkpoint(Through::Returned).await?;
        }
        Ok(())
    }
}

impl Drop for ShardProcessor {
    fn drop(&mut self) {
        let mut ledger = self.buffer.application.world.ledger.lock();
        *ledger.processors.get_mut(&self.buffer.assignment.shard).unwrap() -= 1;
    }
}
