//! One parcel, through all its attempts, until it is acknowledged or in the dead-letter file.

use std::sync::Arc;
use std::time::Duration;

use hyper::header::HeaderValue;
use parking_lot::Mutex;
use telekinesis_core::Record;
use telekinesis_core::backoff::Backoff;
use telekinesis_core::consumer::Assignment;
use tokio::time::sleep;
use tracing::error;

use super::Shared;
use super::failure::Failure;
use super::request::escape;
use super::window::Parcel;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Courier {
    pub shared: Arc<Shared>,
    pub assignment: Assignment,
    pub last_failure: Mutex<Option<Failure>>,
    shard: HeaderValue,
}

impl Courier {
    pub fn new(shared: Arc<Shared>, assignment: Assignment) -> Self {
        let shard = escape(&assignment.shard);
        Self { shared, assignment, last_failure: Mutex::default(), shard }
    }

    /// None if the shard was left first. An array that would be given up is halved, left to right,
    /// so that only the records that fail alone are.
    pub async fn deliver(&self, parcel: Parcel) -> Option<Parcel> {
        let (mut records, mut attempts) = (&parcel.records[..], 0);
        let (mut ahead, mut backoff) = (Vec::new(), None);
        loop {
            attempts += 1;
            if let Err(failure) = self.attempt(records, attempts).await? {
                let gives_up = self.shared.settings.gives_up(failure.kind, attempts);
                if gives_up && records.len() > 1 {
                    let (left, right) = records.split_at(records.len() / 2);
                    ahead.push((right, attempts));
                    records = left;
                    self.pause(failure.retry_after).await?;
                    continue;
                }
                if !(gives_up && Box::pin(self.give_up(&records[0], &failure, attempts)).await) {
                    self.shared.complaints.note(&self.assignment.shard, &failure);
                    let backoff = backoff.get_or_insert_with(|| self.backoff());
                    let pause = backoff.next_pause().max(failure.retry_after);
                    *self.last_failure.lock() = Some(failure);
                    self.pause(pause).await?;
                    continue;
                }
            }
            let Some(next) = ahead.pop() else { return Some(parcel) };
            (records, attempts) = next;
        }
    }

    /// The lease is checked last, since the wait for a connection can be long.
    async fn attempt(&self, records: &[Record], attempt: u64) -> Option<Result<(), Failure>> {
        let turn = self.shared.pool.turn().await;
        self.assignment.checkpointer.holds_lease().then_some(())?;
        Some(turn.post(|| self.shared.template.request(&self.shard, records, attempt)).await)
    }

    /// It holds no connection meanwhile, so other shards go on.
    async fn pause(&self, pause: Duration) -> Option<()> {
        Box::pin(self.assignment.leaving.run_until_cancelled(sleep(pause))).await
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(FIRST_PAUSE, LONGEST_PAUSE, self.shared.random.lock().u64(..))
    }

    /// Whether the record is safely in the file.
    async fn give_up(&self, record: &Record, failure: &Failure, attempts: u64) -> bool {
        let Some(file) = &self.shared.dead_letters else { return false };
        let shard = &self.assignment.shard;
        let name = format!("record {} of {shard}", record.sequence_number);
        let written = file.append(record, shard, failure, attempts).await;
        match &written {
            Ok(()) => {
                error!(
                    "ALARM: gave up on {name} at attempt {attempts} ({failure}). It is in {file}"
                );
                self.assignment.reporter.count_dead_letter();
            }
            Err(cause) => error!("{name} will be retried, since {file} cannot take it: {cause}"),
        }
        written.is_ok()
    }
}
