//! The task that carries records from the ledger to the scheduler, and its requests to the service.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::cargo::Flight;
use super::handle::Shared;
use super::ledger::Phase;
use super::record::Accepted;
use super::request::Reply;
use super::scheduler::Scheduler;
use super::shard_map::Listing;
use super::warnings::Warnings;
use super::{CLOSED, Context, INTERNAL_ERROR, Settings};
use crate::ServiceError;
use crate::error::Result;
use crate::events::Event;

/// After this long with nothing to send, the buffers go back to the system.
const IDLE_AFTER: Duration = Duration::from_secs(10);
/// Callers wait for the lock while this many records are moved.
const MOVED_AT_ONCE: usize = 512;

enum Done {
    Request(Flight, Reply),
    Load(Result<Listing>),
}

pub struct Driver {
    shared: Arc<Shared>,
    settings: Settings,
    context: Context,
    scheduler: Scheduler,
    tasks: JoinSet<Done>,
    /// Between the ledger and the scheduler.
    collected: Vec<Accepted>,
    warnings: Arc<Warnings>,
}

impl Driver {
    pub fn new(
        shared: Arc<Shared>,
        settings: Settings,
        context: Context,
        warnings: Arc<Warnings>,
    ) -> Self {
        Self {
            scheduler: Scheduler::new(settings.clone(), context.seed, Instant::now()),
            tasks: JoinSet::new(),
            collected: Vec::new(),
            shared,
            settings,
            context,
            warnings,
        }
    }

    /// After a panic it hands back what it had, and carries on afresh.
    pub async fn run(mut self) {
        loop {
            match AssertUnwindSafe(self.serve()).catch_unwind().await {
                Ok(reason) => break self.give_up_all(reason, Phase::Stopped),
                Err(_) => self.give_up_all(Arc::new(panicked()), Phase::Open),
            }
        }
    }

    /// Returns the reason to give for any record that is left.
    async fn serve(&mut self) -> Arc<ServiceError> {
        let mut timer = std::pin::pin!(sleep_until(Instant::now()));
        let mut idle_at = None;
        loop {
            let now = Instant::now();
            self.scheduler.advance(now);
            self.collect(now);
            self.publish(now);
            if let Some(reason) = self.reason_to_stop() {
                return reason;
            }
            self.launch(now);

            let work_at = self.next_work(now);
            if work_at.is_some() || !self.tasks.is_empty() {
                idle_at = Some(now + IDLE_AFTER);
            } else if idle_at.take_if(|at| *at <= now).is_some() {
                self.release_memory();
            }
            let wake_at = work_at.or(idle_at.filter(|_| self.tasks.is_empty()));
            match wake_at {
                // A timer would round this up to the next millisecond.
                Some(at) if at <= now => tokio::task::coop::consume_budget().await,
                Some(at) if at != timer.deadline() => timer.as_mut().reset(at),
                _ => {}
            }
            tokio::select! {
                biased;
                Some(done) = self.tasks.join_next() => self.finish(done.expect("it catches panics")),
                () = self.shared.for_driver.notified() => {}
                () = std::future::ready(()), if wake_at.is_some_and(|at| at <= now) => {}
                () = &mut timer, if wake_at.is_some() => {}
            }
        }
    }

    /// Takes the ledger's new records only when they can go, so that callers wake it seldom.
    fn collect(&mut self, now: Instant) {
        let mut ledger = self.shared.lock();
        let wants_repack = ledger.arena.wants_repack();
        self.scheduler.hurry(ledger.hurry_before, now);
        ledger.intake.wanted = self.scheduler.wanted();
        let times =
            [ledger.intake.ripe_at(ledger.hurry_before, now), self.scheduler.launch_at(now)];
        drop(ledger);

        let mut more = times.into_iter().flatten().any(|at| at <= now);
        while more && self.scheduler.wanted().is_some() {
            let due = self.shared.lock().intake.collect(MOVED_AT_ONCE, &mut self.collected);
            more = self.collected.len() == MOVED_AT_ONCE;
            self.scheduler.admit(self.collected.drain(..), due.unwrap_or(now), now);
        }
        if wants_repack {
            self.repack();
        }
    }

    fn launch(&mut self, now: Instant) {
        if self.scheduler.begin_load(now) {
            let service = self.context.service.clone();
            self.tasks.spawn(async move { Done::Load(caught(Listing::load(&*service)).await) });
        }
        // One at a time, so that the next is filled from a fresh collection.
        if let Some((flight, request)) = self.scheduler.launch(now) {
            let service = self.context.service.clone();
            self.tasks
                .spawn(async move { Done::Request(flight, caught(request.send(&*service)).await) });
        }
    }

    fn next_work(&self, now: Instant) -> Option<Instant> {
        let mut ledger = self.shared.lock();
        ledger.intake.wanted = self.scheduler.wanted();
        let collect_at = ledger.intake.ripe_at(ledger.hurry_before, now);
        drop(ledger);
        collect_at.into_iter().chain(self.scheduler.wake_at(now)).min()
    }

    fn finish(&mut self, done: Done) {
        let (now, stream) = (Instant::now(), self.context.service.stream());
        match done {
            Done::Request(flight, reply) => {
                self.context.events.emit(|| batch_event(stream, &flight, &reply, now));
                self.scheduler.land(flight, reply, now);
            }
            Done::Load(listing) => {
                self.warnings.note_listing(stream, &listing);
                self.scheduler.finish_load(&listing, now);
            }
        }
    }

    /// Listeners hear first, so that a caller whose flush returns finds the events already out.
    fn publish(&mut self, now: Instant) {
        let report = &mut self.scheduler.report;
        if report.is_empty() {
            return;
        }
        let stream = self.context.service.stream();
        if let Some((error, _)) = report.retried.first() {
            self.warnings.note_retry(stream, error, now);
        }
        report.announce(stream, &self.context.events);
        self.shared.update(|ledger| ledger.apply(report));
    }

    fn reason_to_stop(&self) -> Option<Arc<ServiceError>> {
        if let Some(error) = self.scheduler.halted_by() {
            return Some(error.clone());
        }
        let ledger = self.shared.lock();
        let stop = match ledger.phase {
            Phase::Open => false,
            Phase::Draining => ledger.is_drained(),
            Phase::Abandoning | Phase::Stopped => true,
        };
        stop.then(|| {
            let last = self.scheduler.last_error().map(|error| format!("; last error: {error}"));
            let message = "not confirmed by the time that the producer closed".to_owned();
            Arc::new(ServiceError::new(CLOSED, message + &last.unwrap_or_default()))
        })
    }

    fn give_up_all(&mut self, reason: Arc<ServiceError>, then: Phase) {
        self.tasks = JoinSet::new();
        let fresh = Scheduler::new(self.settings.clone(), self.context.seed, Instant::now());
        let scheduler = mem::replace(&mut self.scheduler, fresh);
        self.shared.update(|ledger| {
            if then == Phase::Stopped {
                ledger.advance_to(Phase::Abandoning);
            }
            ledger.intake.collect(usize::MAX, &mut self.collected);
        });
        let mut report = scheduler.give_up(self.collected.drain(..), reason);
        let announce = || report.announce(self.context.service.stream(), &self.context.events);
        // The records matter more than the news of them.
        let _ = catch_unwind(AssertUnwindSafe(announce));
        self.shared.update(|ledger| {
            ledger.apply(&mut report);
            ledger.phase = ledger.phase.max(then);
        });
        self.release_memory();
    }

    fn repack(&mut self) {
        for records in self.scheduler.backlog.by_address().chunks_mut(MOVED_AT_ONCE) {
            let mut ledger = self.shared.lock();
            records.iter_mut().for_each(|record| ledger.arena.repack(&mut record.key_then_data));
        }
        let mut ledger = self.shared.lock();
        ledger.repack_failures();
        ledger.arena.note_repacked();
    }

    fn release_memory(&mut self) {
        self.scheduler.backlog.release_memory();
        self.collected = Vec::new();
        self.shared.lock().release_memory();
    }
}

fn panicked() -> ServiceError {
    ServiceError::new(INTERNAL_ERROR, "the native code panicked; please report this")
}

pub async fn caught<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(call).catch_unwind().await.unwrap_or_else(|_| Err(panicked()))
}

fn batch_event(stream: &str, flight: &Flight, reply: &Reply, now: Instant) -> Event {
    let outcomes = flight.parcels.iter().zip(reply.iter().flatten());
    let written: usize = outcomes.filter(|(_, it)| it.is_ok()).map(|(it, _)| it.members).sum();
    Event::BatchSent {
        stream: stream.into(),
        records: flight.members.len(),
        failed: flight.members.len() - written,
        bytes: flight.bytes,
        seconds: (now - flight.sent_at).as_secs_f64(),
    }
}
