//! The oldest record that an application has yet to process in a shard.

use std::time::{Duration, SystemTime};

use tokio::time::{sleep, timeout};

use super::Admin;
use crate::Record;
use crate::aggregation::unpack;
use crate::consumer::Error;
use crate::error::{Result, code};
use crate::lease::Position;
use crate::stream_service::StartingPoint;

/// Kinesis can answer with empty pages where a shard was quiet.
const MOST_PAGES: usize = 8;
const BETWEEN_PAGES: Duration = Duration::from_millis(200);
const FULL_PAGE: usize = 10_000;
/// kinesalite never answers for a time after its newest record.
const TIMESTAMP_PATIENCE: Duration = Duration::from_secs(1);

/// Where the unprocessed records of a shard begin.
#[derive(Clone, Copy)]
pub enum Frontier<'a> {
    Oldest,
    Since(SystemTime),
    After(&'a Position),
}

#[derive(Default)]
pub struct Backlog {
    /// How long that record has waited: zero if there is none, and None if that cannot be told.
    pub lag: Option<Duration>,
    /// If the pages ran out first, the longest that it can have waited.
    pub limit: Option<Duration>,
    /// Whether the checkpointed record has passed the retention period.
    pub expired: bool,
}

impl Frontier<'_> {
    fn precedes(self, record: &Record) -> bool {
        match self {
            Self::Oldest => true,
            Self::Since(time) => record.arrival >= time,
            Self::After(position) => !position.covers(record),
        }
    }
}

impl Admin {
    pub(super) async fn backlog(
        &self,
        shard: &str,
        frontier: Frontier<'_>,
        now: SystemTime,
    ) -> Result<Backlog, Error> {
        let read = || async {
            self.read_backlog(shard, frontier, now).await.map_err(self.context.stream_error("read"))
        };
        self.retrying(read).await
    }

    async fn read_backlog(
        &self,
        shard: &str,
        frontier: Frontier<'_>,
        now: SystemTime,
    ) -> Result<Backlog> {
        let (mut iterator, limit) = self.seek(shard, frontier).await?;
        let (mut backlog, mut is_first) = (Backlog::default(), true);
        for _ in 0..MOST_PAGES {
            let page = self.context.service.get_records(&iterator, limit).await?;
            let has_more = page.millis_behind_latest > 0 || page.records.len() == limit;
            let mut records = Vec::new();
            page.records.into_iter().for_each(|record| unpack(record, &mut records));

            if let (Frontier::After(at), Some(first)) = (frontier, records.first()) {
                backlog.expired |= is_first && first.sequence_number > at.sequence_number;
                is_first = false;
            }
            let waiting = records.iter().find(|record| frontier.precedes(record));
            match (waiting, page.next) {
                (None, Some(next)) if has_more => iterator = next,
                _ => {
                    let age = waiting.and_then(|record| now.duration_since(record.arrival).ok());
                    return Ok(Backlog {
                        lag: Some(age.unwrap_or_default()),
                        limit: None,
                        ..backlog
                    });
                }
            }
            let behind = Duration::from_millis(page.millis_behind_latest);
            backlog.limit = (!behind.is_zero()).then_some(behind);
            sleep(BETWEEN_PAGES).await;
        }
        Ok(backlog)
    }

    /// An iterator, and how many records to read with it.
    async fn seek(&self, shard: &str, frontier: Frontier<'_>) -> Result<(String, usize)> {
        let seek = async |from| self.context.service.shard_iterator(shard, &from).await;
        Ok(match frontier {
            Frontier::Oldest => (seek(StartingPoint::TrimHorizon).await?, 1),
            // The checkpointed record may be an aggregate with members left.
            Frontier::After(at) => {
                (seek(StartingPoint::AtSequenceNumber(at.sequence_number.clone())).await?, 2)
            }
            Frontier::Since(time) => {
                match timeout(TIMESTAMP_PATIENCE, seek(StartingPoint::AtTimestamp(time))).await {
                    Ok(Ok(iterator)) => (iterator, 1),
                    Ok(Err(error)) if !error.is(code::INVALID_ARGUMENT) => return Err(error),
                    _ => (seek(StartingPoint::TrimHorizon).await?, FULL_PAGE),
                }
            }
        })
    }
}
