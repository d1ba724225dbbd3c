//! Sending for a caller that waits for the outcome.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::time::{Instant, sleep};

use super::driver::caught;
use super::record::{Notice, NoticeKind};
use super::report::{failure_event, retry_event};
use super::warnings::Warnings;
use super::{Context, Disposal, Producer, Settings};
use crate::error::Result;
use crate::events::Event;
use crate::stream_service::Placement;
use crate::{Entry, ServiceError};

const MOST_IDLE_PRODUCERS: usize = 16;

pub struct SyncProducer {
    settings: Settings,
    context: Context,
    warnings: Arc<Warnings>,
    spare: Mutex<Spare>,
}

struct Spare {
    random: fastrand::Rng,
    /// Each job has a producer to itself. The next inherits its pace and its shard map.
    producers: Vec<Producer>,
}

impl SyncProducer {
    pub fn new(settings: Settings, context: Context) -> Self {
        let spare = Spare { random: fastrand::Rng::with_seed(context.seed), producers: Vec::new() };
        let settings = Settings { disposal: Disposal::Caller, ..settings };
        Self { settings, context, warnings: Arc::default(), spare: Mutex::new(spare) }
    }

    /// Sends one record with `PutRecord`.
    pub async fn put(&self, entry: &Entry) -> Result<Placement> {
        let Context { service, events, .. } = &self.context;
        let (stream, mut failures) = (service.stream(), 0_u32);
        loop {
            let sent_at = Instant::now();
            let outcome = caught(service.put_record(entry)).await;
            events.emit(|| Event::BatchSent {
                stream: stream.into(),
                records: 1,
                failed: usize::from(outcome.is_err()),
                bytes: entry.size(),
                seconds: sent_at.elapsed().as_secs_f64(),
            });
            let Err(error) = &outcome else { return outcome };
            failures = failures.saturating_add(1);
            if !(error.is_retryable() && self.settings.may_retry(failures)) {
                events.emit(|| failure_event(stream, 1, error));
                return outcome;
            }
            events.emit(|| retry_event(stream, 1, error));
            self.warnings.note_retry(stream, error, Instant::now());
            let seed = self.spare().random.u64(..);
            sleep(self.settings.pause(failures, seed)).await;
        }
    }

    /// It may spawn a task on the current runtime.
    pub fn begin_job(&self) -> Job<'_> {
        let mut spare = self.spare();
        let producer = spare.producers.pop().unwrap_or_else(|| {
            let context = Context { seed: spare.random.u64(..), ..self.context.clone() };
            Producer::start_sharing(self.settings.clone(), context, self.warnings.clone())
        });
        Job { home: self, first_id: producer.stats().accepted, producer: Some(producer) }
    }

    fn spare(&self) -> MutexGuard<'_, Spare> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Many records, sent in overlapping requests. If it is dropped unfinished, no more are sent.
pub struct Job<'a> {
    home: &'a SyncProducer,
    producer: Option<Producer>,
    first_id: u64,
}

impl Job<'_> {
    /// Where to put the records. It closes when a request fails for good.
    pub fn producer(&self) -> &Producer {
        self.producer.as_ref().expect("only finishing takes it")
    }

    pub async fn finish(mut self) -> JobFailures {
        self.producer().flush().await;
        let producer = self.producer.take().expect("only finishing takes it");
        let mut failures = mem::take(&mut producer.0.lock().job_failures);
        failures.records.iter_mut().for_each(|(id, _)| *id -= self.first_id);
        failures.records.sort_unstable_by_key(|(place, _)| *place);

        let mut spare = self.home.spare();
        if producer.is_open() && spare.producers.len() < MOST_IDLE_PRODUCERS {
            spare.producers.push(producer);
        }
        failures
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.producer.iter().for_each(Producer::abandon);
    }
}

#[derive(Debug, Default)]
pub struct JobFailures {
    /// The accepted records that were not confirmed, by their places in the job.
    pub records: Vec<(u64, Arc<ServiceError>)>,
    /// Why a request failed for good, if one did.
    pub request: Option<Arc<ServiceError>>,
}

impl JobFailures {
    pub(super) fn add(&mut self, notice: &Notice) {
        if notice.kind == NoticeKind::RequestFailed {
            self.request.get_or_insert_with(|| notice.records[0].error.clone());
        }
        self.records.extend(notice.records.iter().map(|it| (it.record.id, it.error.clone())));
    }
}
