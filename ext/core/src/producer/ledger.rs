//! The account of every accepted record: it takes room until it is confirmed or handed back.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use serde::Serialize;

use super::arena::Arena;
use super::intake::Intake;
use super::record::{Accepted, Failed, Load, Notice, NoticeKind, Offer};
use super::report::Report;
use super::sync::JobFailures;
use super::unsettled::Unsettled;
use super::{Disposal, MIB, Settings};

/// About what the queues and tables take for a record with a key of its own.
const BOOKKEEPING_BYTES: usize = 224;
/// Retries are news, not records, so a handler that has fallen behind misses some.
const MOST_NOTICES_FOR_A_RETRY: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Accepted,
    Full,
    /// Given-up records take the room, so waiting for it is no use.
    FullOfFailures,
    Closed,
}

/// What a put is excused from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pass {
    /// For a handler, which would be waiting for room that only it can free.
    pub overfill: bool,
    /// For the rest of a [`Batch`](super::Batch).
    pub after_shutdown: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Open,
    Draining,
    /// Whatever is unconfirmed is to be given up now.
    Abandoning,
    /// The driver has ended.
    Stopped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stats {
    pub accepted: u64,
    pub confirmed: u64,
    pub confirmed_bytes: u64,
    pub failed: u64,
    pub rejected: u64,
    pub retried: u64,
    pub throttled: u64,
    pub requests: u64,
    pub buffered: usize,
    pub buffered_bytes: usize,
    pub held: usize,
}

pub struct Ledger {
    settings: Settings,
    stream: Arc<str>,
    pub phase: Phase,
    pub arena: Arena,
    pub intake: Intake,
    /// Records with lower ids wait for no company.
    pub hurry_before: u64,
    /// Set by a change that the driver must see. Whoever holds the lock clears it and wakes it.
    pub wake_driver: bool,
    pub open_batches: usize,
    /// The sizes of the records whose callers are waiting for room.
    pub waiting: Vec<usize>,
    pub job_failures: JobFailures,
    pub stats: Stats,
    /// Held records included.
    buffered: Load,
    unsettled: Unsettled,
    notices: VecDeque<Notice>,
    with_handler: Option<Notice>,
    held: Vec<Failed>,
    held_load: Load,
    /// For each caller, how many of its records were given up and held since it was last told.
    pub untold: BTreeMap<u64, usize>,
}

impl Ledger {
    pub fn new(settings: Settings, stream: &str) -> Self {
        Self {
            stream: stream.into(),
            phase: Phase::Open,
            arena: Arena::new(settings.max_buffer_bytes),
            intake: Intake::default(),
            hurry_before: 0,
            wake_driver: false,
            open_batches: 0,
            waiting: Vec::new(),
            job_failures: JobFailures::default(),
            stats: Stats::default(),
            buffered: Load::default(),
            unsettled: Unsettled::default(),
            notices: VecDeque::new(),
            with_handler: None,
            held: Vec::new(),
            held_load: Load::default(),
            untold: BTreeMap::new(),
            settings,
        }
    }

    #[inline]
    pub fn put(&mut self, offer: Offer<'_>, pass: Pass) -> Admission {
        let load = Load::one(offer.size());
        let admission = self.admission(load, pass);
        if admission != Admission::Accepted {
            return admission;
        }
        let record = Accepted {
            id: self.stats.accepted,
            origin: offer.origin,
            key_then_data: self.arena.store(offer.key, offer.data),
            key_len: offer.key.len(),
        };
        self.wake_driver |= self.intake.push(record, self.settings.send_every);
        self.stats.accepted += 1;
        self.buffered += load;
        self.unsettled.open_newest();
        admission
    }

    /// What would become of a put. A full buffer is sent without waiting for company.
    #[inline]
    pub fn admission(&mut self, load: Load, pass: Pass) -> Admission {
        if self.phase > if pass.after_shutdown { Phase::Draining } else { Phase::Open } {
            return Admission::Closed;
        }
        if pass.overfill || self.has_room(self.buffered, load) {
            return Admission::Accepted;
        }
        self.hurry();
        if !self.held.is_empty() && self.has_room(self.buffered - self.held_load, load) {
            Admission::FullOfFailures
        } else {
            Admission::Full
        }
    }

    #[inline]
    fn has_room(&self, used: Load, load: Load) -> bool {
        // Small records leave room for a larger one that is waiting, or they could starve it.
        let reserved = self.waiting.iter().copied().filter(|&size| size > load.bytes).max();
        let Load { records, bytes } = used + load;
        let (bytes, limit) = (bytes + reserved.unwrap_or(0), self.settings.max_buffer_bytes);
        let fits = records <= self.settings.queue_size
            && bytes <= limit
            && bytes + records * BOOKKEEPING_BYTES <= limit + limit / 4 + MIB;
        // A record larger than the whole buffer goes alone.
        fits || records == 1
    }

    pub fn hurry(&mut self) {
        if self.hurry_before < self.stats.accepted {
            self.hurry_before = self.stats.accepted;
            self.wake_driver = true;
        }
    }

    /// Returns the mark to give to `is_flushed`.
    pub fn begin_flush(&mut self) -> u64 {
        self.hurry();
        self.unsettled.seal(self.stats.accepted);
        self.stats.accepted
    }

    pub fn is_flushed(&self, mark: u64) -> bool {
        !self.unsettled.any_before(mark)
    }

    pub fn advance_to(&mut self, phase: Phase) {
        self.phase = self.phase.max(phase);
        self.hurry_before = u64::MAX;
        self.wake_driver = true;
    }

    /// Whether nothing is left to send or to tell the handler.
    pub fn is_drained(&self) -> bool {
        self.unsettled.is_empty() && (self.open_batches == 0 || self.phase > Phase::Draining)
    }

    pub fn stats(&self) -> Stats {
        let Load { records: buffered, bytes: buffered_bytes } = self.buffered;
        Stats { buffered, buffered_bytes, held: self.held_load.records, ..self.stats }
    }

    pub fn apply(&mut self, report: &mut Report) {
        self.stats.requests += mem::take(&mut report.requests);
        self.stats.throttled += mem::take(&mut report.throttled);
        self.stats.retried += report.retried.drain(..).map(|(_, count)| count as u64).sum::<u64>();
        for notice in report.notices.drain(..) {
            self.file(notice);
        }
        for (id, size) in report.confirmed.drain(..) {
            self.stats.confirmed += 1;
            self.stats.confirmed_bytes += size as u64;
            self.release(id, size);
        }
    }

    fn file(&mut self, notice: Notice) {
        if notice.kind == NoticeKind::Retrying {
            if self.notices.len() < MOST_NOTICES_FOR_A_RETRY {
                // A flush waits for this call of the handler too.
                self.unsettled.open_again(notice.records[0].record.id);
                self.notices.push_back(notice);
            }
            return;
        }
        self.stats.failed += notice.records.len() as u64;
        match self.settings.disposal {
            Disposal::Hold => self.dispose(notice, false),
            Disposal::Handler | Disposal::HandlerWithRetries => self.notices.push_back(notice),
            Disposal::Caller => {
                self.job_failures.add(&notice);
                if notice.kind == NoticeKind::RequestFailed {
                    self.advance_to(Phase::Draining);
                }
                self.dispose(notice, true);
            }
        }
    }

    pub fn has_notices(&self) -> bool {
        !self.notices.is_empty()
    }

    /// The records stay on the account until `finish_notice`, whatever happens to the copy.
    pub fn next_notice(&mut self) -> Option<Notice> {
        if self.with_handler.is_none() {
            self.with_handler = self.notices.pop_front();
        }
        self.with_handler.clone()
    }

    pub fn finish_notice(&mut self, taken: bool) {
        if let Some(notice) = self.with_handler.take() {
            self.dispose(notice, taken);
            self.wake_driver |= self.phase > Phase::Open;
        }
    }

    /// Holds the records that the handler has not come to.
    pub fn withdraw_notices(&mut self) {
        while let Some(notice) = self.notices.pop_front() {
            self.dispose(notice, false);
        }
    }

    fn dispose(&mut self, notice: Notice, taken: bool) {
        let Notice { kind, records } = notice;
        if kind == NoticeKind::Retrying {
            return self.unsettled.close(records[0].record.id);
        }
        if taken {
            return records.iter().for_each(|it| self.release(it.record.id, it.record.size()));
        }
        let (count, stream, cause) = (records.len(), &self.stream, &records[0].error);
        tracing::error!(
            "gave up {count} record(s) for stream {stream} ({cause}); \
             flush or close will raise DeliveryError with them"
        );
        for Failed { record, .. } in &records {
            self.unsettled.close(record.id);
            self.held_load += Load::one(record.size());
            *self.untold.entry(record.origin.caller).or_default() += 1;
        }
        self.held.extend(records);
    }

    fn release(&mut self, id: u64, size: usize) {
        self.unsettled.close(id);
        self.buffered -= Load::one(size);
    }

    /// The held records, and how many of the caller's were held since it was last told.
    /// They keep their room until `forget_held`, so that `restore_held` can undo this.
    pub fn take_held(&mut self, caller: u64) -> (Vec<Failed>, usize) {
        (mem::take(&mut self.held), self.untold.remove(&caller).unwrap_or(0))
    }

    pub fn restore_held(&mut self, records: Vec<Failed>, caller: u64, untold: usize) {
        self.held.splice(..0, records);
        if untold > 0 {
            *self.untold.entry(caller).or_default() += untold;
        }
    }

    pub fn forget_held(&mut self, records: &[Failed]) {
        for Failed { record, .. } in records {
            self.held_load -= Load::one(record.size());
            self.buffered -= Load::one(record.size());
        }
    }

    pub fn release_memory(&mut self) {
        self.arena.release();
        self.intake.release_memory();
    }

    pub fn repack_failures(&mut self) {
        let noticed = self.notices.iter_mut().flat_map(|notice| &mut notice.records);
        for Failed { record, .. } in self.held.iter_mut().chain(noticed) {
            self.arena.repack(&mut record.key_then_data);
        }
    }
}
