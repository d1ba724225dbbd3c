//! The calls to one processor, from `init` to its last `shutdown`.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::tenure::Tenure;
use super::{
    Assignment, Batch, Checkpointer, Crash, Outcome, Processor, Reporter, ShardState,
    ShutdownReason, Through,
};
use crate::lease::{Checkpoint, LeaseLost};

/// Longer than any usual interval between checkpoints.
const TIME_TO_FIRST_CHECKPOINT: Duration = Duration::from_secs(300);

/// Why a processor gets no more records.
#[derive(Debug)]
pub enum Halt {
    Crashed(Crash),
    /// A stop, a hand-off, or the loss of the lease.
    Leaving,
}

impl From<LeaseLost> for Halt {
    fn from(_: LeaseLost) -> Self {
        Self::Leaving
    }
}

pub struct Delivery {
    tenure: Arc<Tenure>,
    processor: Box<dyn Processor>,
    checkpointer: Checkpointer,
    resumed_from: Checkpoint,
    unsettled_since: Option<Instant>,
}

/// The right to make one call now.
pub struct Turn<'a>(#[expect(dead_code, reason = "held, not read")] SemaphorePermit<'a>);

impl Tenure {
    /// A turn to start new work. The lease is checked last, since the wait can be long.
    pub async fn turn(&self) -> Result<Turn<'_>, Halt> {
        let turn = self.until_leaving(self.turn_to_wind_down()).await?;
        self.lease.ensure_held()?;
        Ok(turn)
    }

    async fn turn_to_wind_down(&self) -> Turn<'_> {
        Turn(self.context.calls.acquire().await.expect("it is never closed"))
    }

    pub async fn until_leaving<T>(&self, wait: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            () = self.lease.leaving().cancelled() => Err(Halt::Leaving),
            outcome = wait => Ok(outcome),
        }
    }

    /// Awaits a call to the user's code. The lease is renewed meanwhile, so a hang must be told.
    pub async fn call(
        self: &Arc<Self>,
        _turn: Turn<'_>,
        name: &str,
        call: impl Future<Output = Outcome>,
    ) -> Result<(), Halt> {
        let (mut call, patience) = (pin!(call), self.context.settings.stall_after);
        let outcome = match timeout(patience, &mut call).await {
            Ok(outcome) => outcome,
            Err(_) if self.context.processors.report_stalls() => call.await,
            Err(_) => {
                let _stall = self.stall(format!("{name} has been running for over {patience:.0?}"));
                call.await
            }
        };
        outcome.inspect_err(|crash| self.crashed(crash)).map_err(Halt::Crashed)
    }
}

impl Delivery {
    pub fn new(tenure: Arc<Tenure>) -> Self {
        let resumed_from = tenure.lease.stored_checkpoint();
        let checkpointer = Checkpointer::new(tenure.clone(), &resumed_from);
        let processor = tenure.context.processors.create(Assignment {
            shard: tenure.shard.clone(),
            resumes_from: resumed_from.clone(),
            checkpointer: checkpointer.clone(),
            reporter: Reporter(tenure.clone()),
            leaving: tenure.lease.leaving().clone(),
        });
        Self { tenure, processor, checkpointer, resumed_from, unsettled_since: None }
    }

    pub async fn init(&mut self, turn: Turn<'_>) -> Result<(), Halt> {
        self.tenure.enter(ShardState::Starting);
        self.tenure.call(turn, "init", self.processor.init()).await
    }

    pub async fn process(&mut self, turn: Turn<'_>, batch: &Batch) -> Result<(), Halt> {
        self.tenure.enter(ShardState::Processing);
        if let Some((first, last)) = batch.records().first().zip(batch.records().last()) {
            self.checkpointer.deliver(first, last);
            self.unsettled_since.get_or_insert_with(Instant::now);
        }
        let began = Instant::now();
        self.tenure.call(turn, "process_records", self.processor.process(batch.clone())).await?;
        self.checkpointer.batch_returned();
        self.tenure.processed(batch, began.elapsed());

        let settings = &self.tenure.context.settings;
        if settings.auto_checkpoint || settings.dead_letter {
            self.checkpointer.checkpoint(Through::Returned).await.map_err(|_| Halt::Leaving)?;
        }
        if self.unsettled_since.is_some_and(|since| since.elapsed() > TIME_TO_FIRST_CHECKPOINT) {
            self.advise_checkpoints();
        }
        Ok(())
    }

    /// Returns if the processor crashes between two batches.
    pub async fn idle(&mut self) -> Halt {
        let crash = self.processor.idle().await;
        self.tenure.crashed(&crash);
        Halt::Crashed(crash)
    }

    /// Tells the processor that the shard has ended.
    pub async fn terminate(&mut self) -> Result<(), Halt> {
        let turn = self.tenure.turn_to_wind_down().await;
        self.tenure.lease.ensure_held()?;
        self.tenure.call(turn, "shutdown", self.processor.shutdown(ShutdownReason::Terminate)).await
    }

    pub fn is_settled(&self) -> bool {
        self.checkpointer.is_settled()
    }

    /// Shuts the processor down as the halt demands. Returns the crash, if there has been one.
    pub async fn retire(mut self, halt: Halt) -> Option<Crash> {
        let tenure = self.tenure.clone();
        tenure.enter(ShardState::Stopping);
        let mut turn = tenure.turn_to_wind_down().await;
        let mut halt = halt;
        if matches!(halt, Halt::Leaving) && tenure.lease.ensure_held().is_ok() {
            let requested = self.processor.shutdown(ShutdownReason::Requested);
            let Err(crashed) = tenure.call(turn, "shutdown", requested).await else {
                self.advise_checkpoints();
                return None;
            };
            (halt, turn) = (crashed, tenure.turn_to_wind_down().await);
        }
        self.checkpointer.revoke();
        tenure.call(turn, "shutdown", self.processor.shutdown(ShutdownReason::Zombie)).await.ok();
        match halt {
            Halt::Crashed(crash) => Some(crash),
            Halt::Leaving => None,
        }
    }

    fn advise_checkpoints(&self) {
        let context = &self.tenure.context;
        let never =
            self.tenure.lease.stored_checkpoint() == self.resumed_from && !self.is_settled();
        if never
            && !context.settings.drain
            && !context.has_advised_checkpoints.swap(true, Ordering::Relaxed)
        {
            warn!(
                "the processor of {} has not checkpointed, so its records will be read again at \
                 the next start. Call checkpointer.checkpoint, or set auto_checkpoint: true",
                self.tenure.name()
            );
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.checkpointer.revoke();
    }
}
