//! One shard, from the taking of its lease to the release: reading, restarts after a crash,
//! narrowing a bad batch down, and the shard's end.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::delivery::{Delivery, Halt, Turn};
use super::reader::{Fetched, ReadAhead};
use super::tenure::{Stall, Tenure};
use super::{Batch, Crash, Error, ShardState};
use crate::backoff::Backoff;
use crate::clock::epoch_millis;
use crate::lease::{Checkpoint, Position};
use crate::{Record, ShardId};

const LONGEST_CRASH_PAUSE: Duration = Duration::from_secs(30);
const BETWEEN_SHARD_END_OFFERS: Duration = Duration::from_secs(2);
const UNFINISHED: &str = "it has ended, but its last record is not checkpointed, so its children \
                          wait. Checkpoint in shutdown for :TERMINATE, or set auto_checkpoint: true";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// It has reached the newest record of an open shard, and was told to stop there.
    Drained,
    Left,
}

pub async fn run(tenure: Arc<Tenure>, stop_at_tip: bool) -> Ending {
    tenure.began();
    let mut farewell = Farewell { tenure: &tenure, reason: "lost" };
    let mut task = ShardTask { tenure: tenure.clone(), stop_at_tip, delivery: None, streak: None };
    let renewal = async {
        tenure.lease.keep_renewing().await;
        std::future::pending().await
    };
    let ending = tokio::select! {
        biased;
        ending = task.supervise() => ending,
        never = renewal => never,
    };

    match tenure.lease.ensure_held() {
        Err(lost) if ending != Ending::Finished => warn!("lost {}: {lost}", tenure.name()),
        _ => {
            farewell.reason = match ending {
                Ending::Finished => "finished",
                _ if tenure.lease.lease().requested_by.is_some() => "handed_off",
                _ => "stopped",
            };
            tenure.lease.release().await;
            info!("released {} ({})", tenure.name(), farewell.reason);
        }
    }
    ending
}

/// Ends the tenure even if the task is aborted, so that no checkpointer outlives it.
struct Farewell<'a> {
    tenure: &'a Tenure,
    reason: &'static str,
}

impl Drop for Farewell<'_> {
    fn drop(&mut self) {
        self.tenure.lease.lose("the worker has let go of it");
        self.tenure.ended(self.reason);
    }
}

struct ShardTask {
    tenure: Arc<Tenure>,
    stop_at_tip: bool,
    delivery: Option<Delivery>,
    streak: Option<Streak>,
}

/// Crashes with no checkpoint in between.
struct Streak {
    at: Checkpoint,
    since: Instant,
    backoff: Backoff,
    failed_batches: u64,
    stall: Option<Stall>,
}

impl ShardTask {
    async fn supervise(&mut self) -> Ending {
        loop {
            let (halt, ending) = match self.read().await {
                Ok(Ending::Finished) => return Ending::Finished,
                Ok(ending) => (Halt::Leaving, ending),
                Err(halt) => (halt, Ending::Left),
            };
            let Some(crash) = self.retire(halt).await else { return ending };
            if self.tenure.context.settings.drain {
                let failure = Error::Crash { shard: self.tenure.name(), message: crash.0 };
                self.tenure.context.fail(failure);
                return Ending::Left;
            }
            let pause = self.back_off(&crash);
            if self.tenure.until_leaving(sleep(pause)).await.is_err() {
                return Ending::Left;
            }
        }
    }

    /// Reads from the stored checkpoint, with a new processor.
    async fn read(&mut self) -> Result<Ending, Halt> {
        let tenure = self.tenure.clone();
        let settings = &tenure.context.settings;
        let mut pages = match self.streak {
            None => ReadAhead::start(tenure.clone()),
            Some(_) => ReadAhead::after_crash(tenure.clone()),
        };
        self.delivery().await?;
        loop {
            tenure.enter(ShardState::Reading);
            let Fetched { batch, children, at_tip, reservation } = tokio::select! {
                biased;
                Some(halt) = OptionFuture::from(self.delivery.as_mut().map(Delivery::idle)) => {
                    return Err(halt);
                }
                fetched = tenure.until_leaving(pages.next()) => fetched?,
            };
            tenure.read(&batch);
            let ended = batch.shard_end;
            let reached = batch.records().last().map(|record| epoch_millis(record.arrival));

            let is_wanted = settings.deliver_empty_batches || !batch.records().is_empty();
            let (mut rest, mut reservation) = (is_wanted.then_some(batch), Some(reservation));
            while let Some(mut batch) = rest {
                // Aggregates can unpack to more than was asked for.
                rest = batch.split_off(settings.max_records);
                self.delivery().await?;
                let turn = tenure.turn().await?;
                // From here the page is no longer read-ahead, so a hung call starves no other shard.
                reservation.take();
                self.deliver(turn, batch).await?;
            }
            drop(reservation);
            self.streak.take_if(|streak| streak.at != tenure.lease.stored_checkpoint());

            if settings.drain_until.is_some_and(|until| reached >= Some(until)) {
                return Ok(Ending::Drained);
            }
            if ended {
                return self.finish(&children).await;
            }
            if at_tip {
                self.streak = None;
                if self.stop_at_tip {
                    return Ok(Ending::Drained);
                }
            }
        }
    }

    /// The processor, made and initialised if there is none.
    async fn delivery(&mut self) -> Result<&mut Delivery, Halt> {
        if self.delivery.is_none() {
            let turn = self.tenure.turn().await?;
            self.delivery.insert(Delivery::new(self.tenure.clone())).init(turn).await?;
        }
        Ok(self.delivery.as_mut().expect("it has just been made"))
    }

    async fn retire(&mut self, halt: Halt) -> Option<Crash> {
        match (self.delivery.take(), halt) {
            (Some(delivery), halt) => delivery.retire(halt).await,
            (None, Halt::Crashed(crash)) => Some(crash),
            (None, Halt::Leaving) => None,
        }
    }

    async fn deliver(&mut self, turn: Turn<'_>, batch: Batch) -> Result<(), Halt> {
        let halt = match self.delivery().await?.process(turn, &batch).await {
            Err(halt @ Halt::Crashed(_)) if !batch.records().is_empty() => halt,
            outcome => return outcome,
        };
        let streak = self.streak();
        streak.failed_batches += 1;
        let failures = streak.failed_batches;
        let settings = &self.tenure.context.settings;
        // A drain has no second attempt.
        if !settings.dead_letter || (failures < settings.max_attempts && !settings.drain) {
            return Err(halt);
        }
        self.narrow(batch, halt).await
    }

    /// Halves a failed batch, left to right, until the records that fail alone are found.
    async fn narrow(&mut self, mut failed: Batch, mut halt: Halt) -> Result<(), Halt> {
        let tenure = self.tenure.clone();
        let mut ahead = Vec::new();
        loop {
            self.retire(halt).await;
            // What the processor checkpointed before it crashed is done with.
            let stored = tenure.lease.stored_checkpoint();
            let is_done = |record: &Record| stored.position().is_some_and(|at| at.covers(record));
            match (failed.records().partition_point(is_done), failed.records().len()) {
                (0, 1) => self.dead_letter(failed).await?,
                (0, all) => {
                    ahead.extend(failed.split_off(all.div_ceil(2)).into_iter().chain([failed]))
                }
                (done, _) => ahead.extend(failed.split_off(done)),
            }
            (failed, halt) = loop {
                let Some(batch) = ahead.pop() else { return Ok(()) };
                let delivery = self.delivery().await?;
                match delivery.process(tenure.turn().await?, &batch).await {
                    Err(halt @ Halt::Crashed(_)) => break (batch, halt),
                    outcome => outcome?,
                }
            };
        }
    }

    async fn dead_letter(&mut self, alone: Batch) -> Result<(), Halt> {
        let tenure = &self.tenure;
        let past = Checkpoint::After(Position::of(&alone.records()[0]));
        let handed = tenure.context.processors.dead_letter(&tenure.shard, alone);
        tenure.call(tenure.turn().await?, "dead_letter", handed).await?;
        tenure.dead_lettered(&past);
        Ok(tenure.checkpoint(&past, &[]).await?)
    }

    /// Until the last record is checkpointed the processor may still hold some, so the children wait.
    async fn finish(&mut self, children: &[ShardId]) -> Result<Ending, Halt> {
        let tenure = self.tenure.clone();
        let delivery = self.delivery().await?;
        let mut stall = None;
        loop {
            tenure.enter(ShardState::Ending);
            delivery.terminate().await?;
            if delivery.is_settled() {
                break;
            }
            if tenure.context.settings.drain {
                warn!("{} would stall here: {UNFINISHED}", tenure.name());
                break;
            }
            stall.get_or_insert_with(|| tenure.stall(UNFINISHED.into()));
            tenure.until_leaving(sleep(BETWEEN_SHARD_END_OFFERS)).await?;
            if delivery.is_settled() {
                break;
            }
            delivery.process(tenure.turn().await?, &Batch::new(Vec::new(), 0, true)).await?;
        }
        self.delivery = None;
        tenure.checkpoint(&Checkpoint::ShardEnd, children).await?;
        Ok(Ending::Finished)
    }

    fn back_off(&mut self, Crash(message): &Crash) -> Duration {
        let tenure = self.tenure.clone();
        tenure.enter(ShardState::BackingOff);
        let streak = self.streak();
        if streak.stall.is_none() && streak.since.elapsed() >= tenure.context.settings.stall_after {
            streak.stall = Some(tenure.stall(format!("its processor keeps failing: {message}")));
        }
        let pause = streak.backoff.next_pause();
        info!("{} resumes from {} in {pause:.1?}", tenure.name(), streak.at);
        pause
    }

    fn streak(&mut self) -> &mut Streak {
        let (at, context) = (self.tenure.lease.stored_checkpoint(), &self.tenure.context);
        self.streak.take_if(|streak| streak.at != at);
        let first = context.settings.crash_backoff;
        self.streak.get_or_insert_with(|| Streak {
            at,
            since: Instant::now(),
            backoff: Backoff::new(first, first.max(LONGEST_CRASH_PAUSE), context.seed()),
            failed_batches: 0,
            stall: None,
        })
    }
}
