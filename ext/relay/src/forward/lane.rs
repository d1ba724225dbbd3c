//! One shard's task: it keeps requests in flight, checkpoints behind them, and winds down.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use telekinesis_core::consumer::{Assignment, Batch, Stall, Through};
use telekinesis_core::lease::Position;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Shared;
use super::courier::Courier;
use super::window::Window;

/// A checkpoint is a write to DynamoDB.
const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(1);
/// Well within the worker's time to stop, so that the last checkpoint is stored.
const LONGEST_WIND_DOWN: Duration = Duration::from_secs(10);

/// Each is answered when it is done, and never if the lane ends first.
pub enum Order {
    /// Done when there is room for another batch.
    Admit(Batch, oneshot::Sender<()>),
    /// Done when every record is settled and checkpointed.
    Flush(oneshot::Sender<()>),
}

pub struct Lane {
    courier: Arc<Courier>,
    window: Window,
    awaiting_room: Option<oneshot::Sender<()>>,
    awaiting_flush: Option<oneshot::Sender<()>>,
    /// The end of the unbroken run, as last handed to the checkpointer.
    reached: Option<Position>,
    checkpointing: Option<AbortOnDropHandle<()>>,
    /// The run's length, and since when it has stood there with records waiting.
    standstill: (u64, Instant),
    stall: Option<Stall>,
}

impl Lane {
    pub fn new(shared: Arc<Shared>, assignment: Assignment) -> Self {
        Self {
            window: Window::new(shared.settings.unordered),
            courier: Arc::new(Courier::new(shared, assignment)),
            awaiting_room: None,
            awaiting_flush: None,
            reached: None,
            checkpointing: None,
            standstill: (0, Instant::now()),
            stall: None,
        }
    }

    pub async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        let courier = self.courier.clone();
        let settings = &courier.shared.settings;
        let Assignment { leaving, checkpointer, .. } = &courier.assignment;
        let mut parcels = FuturesUnordered::new();
        let mut ticks = interval_at(Instant::now() + BETWEEN_CHECKPOINTS, BETWEEN_CHECKPOINTS);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut asked_to_leave = std::pin::pin!(leaving.cancelled());
        let mut out_of_time = std::pin::pin!(sleep(Duration::ZERO));
        let mut is_leaving = false;

        loop {
            // A parcel in back-off counts, so a failing endpoint is not offered the whole window.
            // While leaving, the gaps are filled, or the next owner would repeat what follows them.
            while parcels.len() < settings.connections.get()
                && let Some(parcel) = self.window.take(settings.records_per_request(), is_leaving)
            {
                parcels.push(courier.deliver(parcel));
            }
            if is_leaving && (parcels.is_empty() || !checkpointer.holds_lease()) {
                break;
            }
            self.answer().await;

            tokio::select! {
                biased;
                () = &mut asked_to_leave, if !is_leaving => {
                    is_leaving = true;
                    out_of_time.as_mut().reset(Instant::now() + LONGEST_WIND_DOWN);
                }
                () = &mut out_of_time, if is_leaving => break,
                _ = ticks.tick() => self.tick(),
                Some(order) = orders.recv() => self.accept(order),
                Some(parcel) = parcels.next() => if let Some(parcel) = parcel {
                    self.window.settle(parcel);
                },
            }
        }
        drop(parcels);
        self.checkpoint().await;
    }

    fn accept(&mut self, order: Order) {
        match order {
            Order::Admit(batch, done) => {
                self.window.admit(batch.records());
                self.awaiting_room = Some(done);
            }
            Order::Flush(done) => self.awaiting_flush = Some(done),
        }
    }

    async fn answer(&mut self) {
        if let Some(done) = self.awaiting_room.take_if(|_| self.window.has_room()) {
            done.send(()).ok();
        }
        if let Some(done) = self.awaiting_flush.take_if(|_| self.window.oldest().is_none()) {
            self.checkpoint().await;
            done.send(()).ok();
        }
    }

    fn tick(&mut self) {
        if self.checkpointing.as_ref().is_none_or(|task| task.is_finished()) && self.advance() {
            self.checkpointing = Some(AbortOnDropHandle::new(tokio::spawn(self.checkpoint())));
        }
        self.watch_for_stall();
    }

    fn advance(&mut self) -> bool {
        let end = self.window.take_run_end();
        end.inspect(|record| self.reached = Some(Position::of(record))).is_some()
    }

    /// It fails only with the lease, and the worker hears of that by itself.
    fn checkpoint(&mut self) -> impl Future<Output = ()> + use<> {
        self.advance();
        let checkpointer = &self.courier.assignment.checkpointer;
        let storing = self.reached.clone().map(|at| checkpointer.checkpoint(Through::Position(at)));
        async move {
            if let Some(storing) = storing {
                storing.await.ok();
            }
        }
    }

    fn watch_for_stall(&mut self) {
        let (reporter, (length, since)) = (&self.courier.assignment.reporter, self.standstill);
        let Some(oldest) = self.window.oldest().filter(|_| length == self.window.run_length())
        else {
            (self.standstill, self.stall) = ((self.window.run_length(), Instant::now()), None);
            self.courier.last_failure.lock().take();
            return;
        };
        if self.stall.is_none() && since.elapsed() > reporter.patience() {
            let failure = self.courier.last_failure.lock().as_ref().map(ToString::to_string);
            self.stall = Some(reporter.stall(format!(
                "the endpoint has not acknowledged record {} for over {:.0?} ({})",
                oldest.sequence_number,
                reporter.patience(),
                failure.as_deref().unwrap_or("no reply yet")
            )));
        }
    }
}
