//! What the scheduler has decided since the ledger last heard.

use std::sync::Arc;

use super::record::{Failed, Notice, NoticeKind};
use crate::ServiceError;
use crate::events::{Event, Events};

#[derive(Default)]
pub struct Report {
    /// Each record's id and size.
    pub confirmed: Vec<(u64, usize)>,
    pub notices: Vec<Notice>,
    /// How many records will be sent again, for each error code.
    pub retried: Vec<(Arc<ServiceError>, usize)>,
    pub throttled: u64,
    pub requests: u64,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.requests == 0
            && self.confirmed.is_empty()
            && self.notices.is_empty()
            && self.retried.is_empty()
    }

    pub fn notify(&mut self, kind: NoticeKind, mut records: Vec<Failed>) {
        if !records.is_empty() {
            records.sort_unstable_by_key(|failed| failed.record.id);
            self.notices.push(Notice { kind, records });
        }
    }

    pub fn count_retry(&mut self, error: &Arc<ServiceError>) {
        tally(&mut self.retried, error);
    }

    pub fn announce(&self, stream: &str, events: &Events) {
        for (error, records) in &self.retried {
            events.emit(|| retry_event(stream, *records, error));
        }
        let mut given_up = Vec::new();
        let failures = self.notices.iter().filter(|notice| notice.kind != NoticeKind::Retrying);
        for failed in failures.flat_map(|notice| &notice.records) {
            tally(&mut given_up, &failed.error);
        }
        for (error, records) in &given_up {
            events.emit(|| failure_event(stream, *records, error));
        }
    }
}

pub fn retry_event(stream: &str, records: usize, error: &ServiceError) -> Event {
    Event::Retry { stream: stream.into(), records, code: error.code.clone() }
}

pub fn failure_event(stream: &str, records: usize, error: &ServiceError) -> Event {
    let (code, message) = (error.code.clone(), error.message.clone());
    Event::Failure { stream: stream.into(), records, code, message }
}

fn tally(counts: &mut Vec<(Arc<ServiceError>, usize)>, error: &Arc<ServiceError>) {
    match counts.iter_mut().find(|(seen, _)| seen.is(&error.code)) {
        Some((_, count)) => *count += 1,
        None => counts.push((error.clone(), 1)),
    }
}
