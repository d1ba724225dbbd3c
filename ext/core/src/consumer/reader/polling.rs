//! Reading a shard with `GetRecords`: iterators, and the pace of the calls.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::Read;
use super::budget::weight;
use crate::consumer::tenure::Tenure;
use crate::error::{Result, code};
use crate::lease::Position;
use crate::stream_service::{Page, StartingPoint};

const MIB: f64 = (1 << 20) as f64;
const LARGEST_PAGE: usize = 10 << 20;
/// What a processor that keeps up is given at once. Larger pages cost memory and fall out of the
/// CPU's cache, and bring records no sooner, since a shard's read rate is capped.
const USUAL_PAGE: usize = 1 << 20;
/// A shard takes in 1 MiB a second, and gives out 2 MiB in at most five calls.
const WRITE_RATE: f64 = MIB;
const READ_RATE: f64 = 2.0 * MIB;
const BETWEEN_CALLS: Duration = Duration::from_millis(200);
/// How long after being throttled a shard keeps to those limits by itself.
const CAUTION: Duration = Duration::from_secs(60);
/// kinesalite never answers for a time after its newest record.
const TIMESTAMP_PATIENCE: Duration = Duration::from_millis(700);

pub struct Poller {
    /// Where a new iterator would start.
    from: StartingPoint,
    iterator: Option<String>,
    /// Set while an iterator from the oldest record stands in for one at this time.
    skipping_until: Option<SystemTime>,
    last: Option<LastPage>,
    /// The mean weight of a record, in the last page that had any.
    record_bytes: Option<usize>,
    /// The most records to ask for while their size is unknown.
    first_limit: usize,
    due: Instant,
    cautious_until: Instant,
}

#[derive(Clone, Copy)]
struct LastPage {
    asked_at: Instant,
    bytes: usize,
    millis_behind: u64,
}

impl Poller {
    pub fn new(from: StartingPoint, first_limit: usize) -> Self {
        let now = Instant::now();
        Self {
            from,
            iterator: None,
            skipping_until: None,
            last: None,
            record_bytes: None,
            first_limit,
            due: now,
            cautious_until: now,
        }
    }

    pub(super) async fn read(
        &mut self,
        tenure: &Tenure,
        wanted: &CancellationToken,
    ) -> Result<Read> {
        if Instant::now() < self.due {
            sleep_until(self.due).await;
        }
        let iterator = self.iterator(tenure).await?;
        let context = &tenure.context;
        let mut reservation = context.budget.reserve(self.expected_bytes(), wanted).await;
        let limit = self.limit(context.settings.max_records, context.budget.page_bytes());

        let asked_at = Instant::now();
        let mut page =
            context.service.get_records(&iterator, limit).await.inspect_err(|error| {
                if error.is_throttling() {
                    self.cautious_until = Instant::now() + CAUTION;
                    self.iterator = Some(iterator.clone());
                }
            })?;

        let (records, bytes) = (page.records.len(), weight(&page.records));
        let millis_behind = page.millis_behind_latest;
        // Some emulators always report no lag, so a full page counts as being behind.
        let at_tip = millis_behind == 0 && records < limit && bytes < LARGEST_PAGE / 2;
        let pause = if at_tip { context.settings.idle } else { Duration::ZERO };
        let spacing = match asked_at < self.cautious_until {
            true => BETWEEN_CALLS.max(Duration::from_secs_f64(bytes as f64 / READ_RATE)),
            false if records == 0 && !at_tip => BETWEEN_CALLS,
            false => Duration::ZERO,
        };
        self.due = (Instant::now() + pause).max(asked_at + spacing);
        self.last = Some(LastPage { asked_at, bytes, millis_behind });
        self.record_bytes = bytes.checked_div(records).or(self.record_bytes);
        self.advance(&mut page);
        reservation.shrink_to(bytes);
        Ok(Read { page, at_tip, reservation })
    }

    /// Takes the iterator, so that after a failure the next read gets a new one.
    async fn iterator(&mut self, tenure: &Tenure) -> Result<String> {
        let seek = async |from| tenure.context.service.shard_iterator(&tenure.shard, from).await;
        let is_far_back =
            self.skipping_until.is_some() && self.last.is_some_and(|last| last.millis_behind > 0);
        let time = match (self.iterator.take(), &self.from) {
            (kept, &StartingPoint::AtTimestamp(time)) if kept.is_none() || is_far_back => {
                self.iterator = kept;
                time
            }
            (Some(iterator), _) => return Ok(iterator),
            (None, from) => return seek(from).await,
        };
        match timeout(TIMESTAMP_PATIENCE, seek(&self.from)).await {
            Ok(Ok(iterator)) => {
                (self.iterator, self.skipping_until) = (None, None);
                return Ok(iterator);
            }
            // Kinesis refuses a time that has not come yet.
            Ok(Err(error)) if !error.is(code::INVALID_ARGUMENT) => return Err(error),
            _ => self.skipping_until = Some(time),
        }
        match self.iterator.take() {
            Some(iterator) => Ok(iterator),
            None => seek(&StartingPoint::TrimHorizon).await,
        }
    }

    fn advance(&mut self, page: &mut Page) {
        if let Some(time) = self.skipping_until {
            // Arrival times can go backwards, so only the leading records are judged by them.
            let early = page.records.iter().take_while(|record| record.arrival < time).count();
            page.records.drain(..early);
        }
        if let Some(last) = page.records.last() {
            self.from = StartingPoint::AfterSequenceNumber(Position::of(last).sequence_number);
            self.skipping_until = None;
        }
        self.iterator.clone_from(&page.next);
    }

    /// Asks for what the shard could have given since the last call, if that fits the budget. So a
    /// processor that takes long over each batch gets larger ones, and can still catch up.
    fn limit(&self, max_records: usize, budget_bytes: usize) -> usize {
        let Some((last, record_bytes)) = self.last.zip(self.record_bytes) else {
            return self.first_limit.min(max_records);
        };
        let readable = (last.asked_at.elapsed().as_secs_f64() * READ_RATE) as usize;
        let wanted = readable.max(USUAL_PAGE).div_ceil(record_bytes);
        wanted.min(budget_bytes / record_bytes).clamp(1, max_records)
    }

    /// A page's size is known only once it has arrived, so room is made for the worst likely case.
    fn expected_bytes(&self) -> usize {
        let Some(last) = self.last else { return LARGEST_PAGE };
        let unread = last.asked_at.elapsed() + Duration::from_millis(last.millis_behind);
        ((unread.as_secs_f64() * WRITE_RATE) as usize).max(last.bytes).min(LARGEST_PAGE)
    }
}
