//! Decides what to send and when. It is told the time, and does no I/O.

mod replies;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use tokio::time::Instant;

use super::Settings;
use super::backlog::{Backlog, Key};
use super::cargo::{Cargo, Flight};
use super::record::{Accepted, Failed, Load, NoticeKind};
use super::report::Report;
use super::request::{Reply, Request};
use super::routes::Routes;
use super::shard_map::ShardMap;
use crate::ServiceError;

/// Enough to fill any request. Holding no more keeps the table of keys in the processor's cache.
const PLENTY_OF_KEYS: usize = 1024;

pub struct Scheduler {
    settings: Settings,
    random: fastrand::Rng,
    pub report: Report,
    pub backlog: Backlog,
    routes: Routes,
    /// Only when aggregating.
    map: Option<ShardMap>,

    /// No later than the time at which a ready record has waited long enough.
    due: Option<Instant>,
    hurry_before: u64,
    /// Keys that wait to be retried, by the time at which they may be.
    resting: BTreeMap<Instant, Vec<Key>>,
    /// Requests in flight, and their bytes.
    flying: Load,
    /// A request that failed whole keeps its worker until one of these times, which spares a
    /// service in trouble from the rest of the buffer.
    cooling: Vec<Instant>,
    /// Replies whose aggregates cannot be judged until the shard map is loaded.
    unjudged: Vec<(Flight, Reply)>,
    last_error: Option<Arc<ServiceError>>,
    /// The failure after which nothing more is sent.
    halted_by: Option<Arc<ServiceError>>,
}

impl Scheduler {
    pub fn new(settings: Settings, seed: u64, now: Instant) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            report: Report::default(),
            backlog: Backlog::new(settings.aggregate, seed),
            routes: Routes::default(),
            map: settings.aggregate.then(|| ShardMap::new(now)),
            due: None,
            hurry_before: 0,
            resting: BTreeMap::new(),
            flying: Load::default(),
            cooling: Vec::new(),
            unjudged: Vec::new(),
            last_error: None,
            halted_by: None,
            settings,
        }
    }

    pub fn admit(&mut self, records: impl Iterator<Item = Accepted>, due: Instant, now: Instant) {
        let mut unsendable = Vec::new();
        for record in records {
            match record.contents().check() {
                Ok(_) => {
                    let id = record.id;
                    if let Some(key) = self.backlog.push(record, due) {
                        self.routes.enqueue(key, &self.backlog);
                        self.note_ready(id, due, now);
                    }
                }
                Err(reason) => unsendable.push(Failed { record, error: Arc::new(reason.into()) }),
            }
        }
        self.report.notify(NoticeKind::RecordsFailed, unsendable);
    }

    /// Records with lower ids stop waiting for company.
    pub fn hurry(&mut self, before: u64, now: Instant) {
        if mem::replace(&mut self.hurry_before, before) < before {
            self.due = self.due.map(|due| due.min(now));
        }
    }

    fn note_ready(&mut self, id: u64, due: Instant, now: Instant) {
        let due = if id < self.hurry_before { now } else { due };
        self.due = Some(self.due.map_or(due, |earliest| earliest.min(due)));
    }

    /// Lets keys and workers whose pauses are over work again.
    pub fn advance(&mut self, now: Instant) {
        self.cooling.retain(|&until| until > now);
        while let Some(rested) = self.resting.first_entry().filter(|entry| *entry.key() <= now) {
            for key in rested.remove() {
                self.backlog.release(key);
                self.routes.enqueue_retry(key, &self.backlog);
            }
            self.due = Some(now);
        }
    }

    /// How much more would fill a request. None if more would only wait here instead.
    pub fn wanted(&self) -> Option<Load> {
        let (full, ready) = (self.full_request(), self.backlog.ready());
        if !ready.reaches(full) {
            return Some(full - ready);
        }
        // Behind a paced shard's records there may be others that can go.
        (self.routes.is_pacing() || self.routes.waiting_keys() < PLENTY_OF_KEYS).then_some(full)
    }

    fn full_request(&self) -> Load {
        let packing = self.map.as_ref().is_some_and(ShardMap::is_promising);
        let records = if packing { usize::MAX } else { self.settings.send_size };
        Load { records, bytes: self.settings.request_bytes() }
    }

    /// When the next request should go, unless something changes first.
    pub fn launch_at(&self, now: Instant) -> Option<Instant> {
        let due = self.due.filter(|_| self.halted_by.is_none())?;
        let worth_it = if self.backlog.ready().reaches(self.full_request()) { now } else { due };
        let mapped = self.map.as_ref().map_or(now, |map| map.awaited_until(now));
        Some(worth_it.max(mapped).max(self.worker_free_at(now)?).max(self.routes.opens_at(now)?))
    }

    fn worker_free_at(&self, now: Instant) -> Option<Instant> {
        // One request, however large and slow, does not hold up all others.
        if self.flying.records > 1 && self.flying.bytes >= self.settings.bytes_in_flight() {
            None
        } else if self.flying.records + self.cooling.len() < self.settings.worker_count {
            Some(now)
        } else {
            self.cooling.iter().min().copied()
        }
    }

    /// When there will be something to do, even with no new record and no reply.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        let rested = self.resting.keys().next().copied();
        [self.launch_at(now), self.load_at(), rested].into_iter().flatten().min()
    }

    /// The next request, if it is time. Its flight is to come back through `land`.
    pub fn launch(&mut self, now: Instant) -> Option<(Flight, Request)> {
        self.launch_at(now).filter(|&at| at <= now)?;
        let packing = self.map.as_ref().is_some_and(|map| map.allows_packing(now));
        let mut cargo = Cargo::new(&self.settings, self.backlog.ready().records, now);

        for _ in 0..self.routes.count() {
            let (route, one_shard) = self.routes.next_turn();
            route.pace.take_if(|pace| pace.is_over(now));
            let allowance = route.pace.as_ref().map_or(f64::INFINITY, |pace| pace.allowance(now));
            cargo.begin_route(packing && one_shard, allowance);
            while let Some(&key) = route.keys.front()
                && self
                    .backlog
                    .take(key, |slot, pending, place| cargo.add(key, slot, pending, place))
            {
                route.keys.pop_front();
            }
            if let Some(pace) = route.pace.as_mut().filter(|_| cargo.spent() > 0.0) {
                pace.spend(cargo.spent(), now);
            }
            if cargo.is_full() {
                break;
            }
        }
        if self.backlog.ready().records == 0 {
            self.due = None;
        }
        let (flight, request) = cargo.finish();
        self.flying += Load::one(flight.bytes);
        Some((flight, request))
    }

    fn load_at(&self) -> Option<Instant> {
        self.map.as_ref().filter(|_| !self.backlog.is_empty())?.next_load_at()
    }

    /// Whether to load the shard map now. The answer is to come back through `finish_load`.
    pub fn begin_load(&mut self, now: Instant) -> bool {
        let is_time = self.load_at().is_some_and(|at| at <= now);
        self.map.as_mut().filter(|_| is_time).map(|map| map.begin_load(now)).is_some()
    }

    /// The failure that has stopped it, once no reply is still to come.
    pub fn halted_by(&self) -> Option<&Arc<ServiceError>> {
        self.halted_by.as_ref().filter(|_| self.flying.records == 0)
    }

    pub fn last_error(&self) -> Option<&ServiceError> {
        self.last_error.as_deref()
    }

    /// Gives up every record that it has, and these.
    pub fn give_up(
        self,
        others: impl Iterator<Item = Accepted>,
        error: Arc<ServiceError>,
    ) -> Report {
        let Self { mut report, backlog, settings, .. } = self;
        let mut all: Vec<_> = backlog.into_records().chain(others).collect();
        all.sort_unstable_by_key(|record| record.id);
        let mut all = all.into_iter().map(|record| Failed { record, error: error.clone() });
        while all.len() > 0 {
            // A handler gets no more at once than it would from a request.
            let some = all.by_ref().take(settings.send_size).collect();
            report.notify(NoticeKind::RecordsFailed, some);
        }
        report
    }
}
