//! A shard's records, in order from its checkpoint and unpacked, read one page ahead.

mod budget;
mod fan_out;
mod polling;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::error;

use super::retries::Retries;
use super::tenure::Tenure;
use super::{Batch, Error};
use crate::aggregation::{looks_packed, unpack};
use crate::error::{Result, code};
use crate::lease::Position;
use crate::stream_service::{Page, StartingPoint};
use crate::{Record, ShardId};
pub use budget::{Budget, Reservation, weight};
pub use fan_out::Registration;
use fan_out::Subscriber;
use polling::Poller;

/// A subscription that is not being read holds a connection, and megabytes outside the budget.
const LONGEST_UNREAD_SUBSCRIPTION: Duration = Duration::from_secs(5);
/// A full page of large records, from every shard at once, would set the process's peak memory.
const FIRST_PAGE_RECORDS: usize = 100;

pub struct Fetched {
    pub batch: Batch,
    /// Given with the last page, if the service tells.
    pub children: Vec<ShardId>,
    pub at_tip: bool,
    pub reservation: Reservation,
}

/// Dropping it stops the reading and frees what was read.
pub struct ReadAhead {
    task: AbortOnDropHandle<(Reader, Fetched)>,
    /// Cancelled once the processor is waiting for the page.
    wanted: CancellationToken,
}

impl ReadAhead {
    pub fn start(tenure: Arc<Tenure>) -> Self {
        Self::spawn(Reader::new(tenure, FIRST_PAGE_RECORDS))
    }

    /// The first page holds all of the batch that failed. A part of it could pass and be
    /// checkpointed, which would start the count of attempts again.
    pub fn after_crash(tenure: Arc<Tenure>) -> Self {
        Self::spawn(Reader::new(tenure, usize::MAX))
    }

    /// Safe to cancel. Not to be called again after the shard's end.
    pub async fn next(&mut self) -> Fetched {
        self.wanted.cancel();
        let (reader, fetched) = (&mut self.task).await.expect("the reader does not panic");
        if !fetched.batch.shard_end {
            *self = Self::spawn(reader);
        }
        fetched
    }

    fn spawn(mut reader: Reader) -> Self {
        let wanted = CancellationToken::new();
        let awaited = wanted.clone();
        let task = tokio::spawn(async move {
            let fetched = reader.fetch(&awaited).await;
            if let Source::FanOut(subscriber) = &mut reader.source
                && timeout(LONGEST_UNREAD_SUBSCRIPTION, awaited.cancelled()).await.is_err()
            {
                subscriber.hang_up();
            }
            (reader, fetched)
        });
        Self { task: AbortOnDropHandle::new(task), wanted }
    }
}

/// One page from either source.
struct Read {
    page: Page,
    at_tip: bool,
    reservation: Reservation,
}

enum Source {
    Polling(Poller),
    FanOut(Subscriber),
}

struct Reader {
    tenure: Arc<Tenure>,
    source: Source,
    /// Reading resumes at the checkpointed record, since it may be an aggregate with members left.
    checkpoint: Option<Position>,
    has_reported_loss: bool,
}

impl Reader {
    fn new(tenure: Arc<Tenure>, first_limit: usize) -> Self {
        let lease = tenure.lease.lease();
        let checkpoint = lease.checkpoint.position().cloned();
        let from = match (&checkpoint, lease.start_time) {
            (Some(at), _) => StartingPoint::AtSequenceNumber(at.sequence_number.clone()),
            (None, Some(time)) => StartingPoint::AtTimestamp(time),
            (None, None) => StartingPoint::TrimHorizon,
        };
        let source = match tenure.context.settings.fan_out {
            true => Source::FanOut(Subscriber::new(from)),
            false => Source::Polling(Poller::new(from, first_limit)),
        };
        Self { tenure, source, checkpoint, has_reported_loss: false }
    }

    /// Retries for as long as it takes.
    async fn fetch(&mut self, wanted: &CancellationToken) -> Fetched {
        let tenure = self.tenure.clone();
        let context = &tenure.context;
        let (mut retries, mut stall) = (None, None);
        loop {
            let cause = match self.read(wanted).await {
                Ok(read) => {
                    context.has_read.store(true, Ordering::Relaxed);
                    return self.unpack(read);
                }
                Err(cause) => cause,
            };
            if cause.is(code::RESOURCE_NOT_FOUND) && has_expired(&tenure).await {
                self.report_loss("the whole shard has passed it");
                let (page, reservation) = (Page::default(), Reservation::default());
                return self.unpack(Read { page, at_tip: true, reservation });
            }
            let is_denied = cause.code.contains("AccessDenied");
            let error = Error::Service { action: format!("read {}", tenure.name()), cause };
            if is_denied && !context.has_read.load(Ordering::Relaxed) {
                context.fail(error);
                return std::future::pending().await;
            }
            let retries = retries.get_or_insert_with(|| Retries::new(context));
            if retries.failing_for() >= context.settings.stall_after {
                stall.get_or_insert_with(|| tenure.stall(error.to_string()));
            }
            sleep(retries.after(&error)).await;
        }
    }

    async fn read(&mut self, wanted: &CancellationToken) -> Result<Read> {
        match &mut self.source {
            Source::Polling(poller) => poller.read(&self.tenure, wanted).await,
            Source::FanOut(subscriber) => subscriber.read(&self.tenure, wanted).await,
        }
    }

    fn unpack(&mut self, Read { page, at_tip, reservation }: Read) -> Fetched {
        let mut records = page.records;
        if records.iter().any(|record| looks_packed(&record.data)) {
            let packed = std::mem::take(&mut records);
            packed.into_iter().for_each(|record| unpack(record, &mut records));
        }
        self.skip_checkpointed(&mut records);

        let behind = page.millis_behind_latest;
        let is_at_horizon = u128::from(behind) > self.tenure.catalog.summary.retention.as_millis();
        if is_at_horizon && !records.is_empty() && self.tenure.lease.lease().is_started() {
            self.report_loss("the processor has fallen further behind than that");
        }
        let children = page.child_shards.into_iter().map(|child| child.id).collect();
        Fetched {
            batch: Batch::new(records, behind, page.next.is_none()),
            children,
            at_tip,
            reservation,
        }
    }

    fn skip_checkpointed(&mut self, records: &mut Vec<Record>) {
        let Some(checkpoint) = self.checkpoint.take_if(|_| !records.is_empty()) else { return };
        // Asked for a record that has expired, Kinesis starts at the oldest and says nothing.
        if records[0].sequence_number > checkpoint.sequence_number {
            self.report_loss(&format!("checkpoint {} has passed it", checkpoint.sequence_number));
        }
        records.drain(..records.partition_point(|record| checkpoint.covers(record)));
    }

    fn report_loss(&mut self, evidence: &str) {
        if !std::mem::replace(&mut self.has_reported_loss, true) {
            error!(
                "data may be lost from {}: its retention period is {} hours, and {evidence}. \
                 Records that expired unread are gone; reading goes on from the oldest one left",
                self.tenure.name(),
                self.tenure.catalog.summary.retention.as_secs() / 3600
            );
        }
    }
}

/// "Not found" alone proves nothing: it is also said of a deleted stream or consumer.
async fn has_expired(tenure: &Tenure) -> bool {
    let Tenure { context, catalog, lease, shard } = tenure;
    let listing = match catalog.list_shards(context).await {
        Ok(listing) => listing,
        Err(Error::Service { .. }) => return false,
        Err(mismatch) => {
            context.fail(mismatch);
            return false;
        }
    };
    let parents = lease.lease().parents;
    listing.iter().any(|listed| listed.id > *shard)
        && !listing.iter().any(|listed| listed.id == *shard || parents.contains(&listed.id))
}
