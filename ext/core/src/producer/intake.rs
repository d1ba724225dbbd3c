//! Records that the driver has not collected. They gather here, so that it wakes once a request.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::record::{Accepted, Load};

#[derive(Default)]
pub struct Intake {
    records: VecDeque<Accepted>,
    bytes: usize,
    /// When the first of them has waited long enough.
    due: Option<Instant>,
    /// How much the driver wants to be woken for. None while it has plenty.
    pub wanted: Option<Load>,
}

impl Intake {
    /// Returns whether to wake the driver.
    #[inline]
    pub fn push(&mut self, record: Accepted, send_every: Duration) -> bool {
        let was_enough = self.is_enough();
        self.bytes += record.size();
        self.records.push_back(record);
        if self.due.is_none() {
            self.due = Some(Instant::now() + send_every);
            return true;
        }
        !was_enough && self.is_enough()
    }

    #[inline]
    fn is_enough(&self) -> bool {
        let load = Load { records: self.records.len(), bytes: self.bytes };
        self.wanted.is_some_and(|wanted| load.reaches(wanted))
    }

    /// When to collect, if there is anything and it is wanted.
    pub fn ripe_at(&self, hurry_before: u64, now: Instant) -> Option<Instant> {
        let (first, _) = self.records.front().zip(self.wanted)?;
        if self.is_enough() || first.id < hurry_before { Some(now) } else { self.due }
    }

    /// Moves the oldest records, and returns when they are due.
    pub fn collect(&mut self, most: usize, into: &mut Vec<Accepted>) -> Option<Instant> {
        let oldest = self.records.drain(..most.min(self.records.len()));
        into.extend(oldest.inspect(|record| self.bytes -= record.size()));
        if self.records.is_empty() { self.due.take() } else { self.due }
    }

    pub fn release_memory(&mut self) {
        self.records.shrink_to_fit();
    }
}
