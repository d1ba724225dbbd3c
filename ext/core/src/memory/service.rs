//! The requests that a client can make of a stream, and the limits on them.

use std::time::SystemTime;

use async_trait::async_trait;
use futures::stream::BoxStream;

use super::position::Position;
use super::shard_log::MIB;
use super::stream::Stream;
use super::{Backend, fan_out, refusal};
use crate::clock::{epoch_millis, from_epoch_millis};
use crate::error::{Result, code};
use crate::stream_service::{FanOutConsumer, Page, Placement, StartingPoint, StreamSummary};
use crate::{Entry, Shard, ShardId, StreamService};

pub const MAX_PAGE_RECORDS: usize = 10_000;

#[derive(Clone)]
pub struct Service {
    pub backend: Backend,
    pub stream: String,
}

impl Service {
    pub fn serve<T>(&self, act: impl FnOnce(&mut Stream, SystemTime) -> Result<T>) -> Result<T> {
        let mut state = self.backend.serve()?;
        act(state.stream(&self.stream)?, self.backend.clock.now())
    }
}

#[async_trait]
impl StreamService for Service {
    fn stream(&self) -> &str {
        &self.stream
    }

    async fn describe(&self) -> Result<StreamSummary> {
        self.serve(|stream, now| {
            Ok(StreamSummary {
                arn: stream.arn(),
                created_at: Some(stream.created_at),
                retention: stream.retention,
                max_record_bytes: stream.max_record_bytes,
                placed_by_key: stream.placed_by_key,
                service_time: Some(from_epoch_millis(epoch_millis(now) / 1000 * 1000)),
            })
        })
    }

    async fn list_shards(&self) -> Result<Vec<Shard>> {
        self.serve(|stream, _| Ok(stream.shards()))
    }

    async fn put_record(&self, entry: &Entry) -> Result<Placement> {
        self.serve(|stream, now| {
            check_request(std::slice::from_ref(entry), stream)?;
            stream.put(entry, now)
        })
    }

    async fn put_records(&self, entries: &[Entry]) -> Result<Vec<Result<ShardId>>> {
        self.serve(|stream, now| {
            check_request(entries, stream)?;
            let without_status = |error| crate::ServiceError { status: None, ..error };
            let put = |entry| stream.put(entry, now).map(|at| at.shard_id).map_err(without_status);
            Ok(entries.iter().map(put).collect())
        })
    }

    async fn shard_iterator(&self, shard: &str, from: &StartingPoint) -> Result<String> {
        self.serve(|stream, now| Ok(stream.seek(shard, from, now)?.iterator(now)))
    }

    async fn get_records(&self, iterator: &str, limit: usize) -> Result<Page> {
        self.serve(|stream, now| {
            if !(1..=MAX_PAGE_RECORDS).contains(&limit) {
                let message = format!("The limit is 1 to {MAX_PAGE_RECORDS}, not {limit}.");
                return Err(refusal(code::VALIDATION, message));
            }
            let mut reader = Position::from_iterator(iterator, now)?;
            let page = stream.read(&mut reader, limit, now)?;
            let bytes = page.records.iter().map(|record| record.data.len()).sum();
            if stream.throttled
                || stream.limits_reads && !stream.log(reader)?.admit_read(bytes, now)
            {
                return Err(stream.rate_exceeded(reader.shard));
            }
            Ok(Page { next: page.next.map(|_| reader.iterator(now)), ..page })
        })
    }

    async fn fan_out_consumer(&self, _stream_arn: &str, name: &str) -> Result<FanOutConsumer> {
        self.serve(|stream, _| fan_out::register(stream, name))
    }

    async fn subscribe(
        &self,
        consumer_arn: &str,
        shard: &str,
        from: &StartingPoint,
    ) -> Result<BoxStream<'static, Result<Page>>> {
        fan_out::subscribe(self, consumer_arn, shard, from)
    }
}

/// One bad entry makes Kinesis refuse the whole request.
fn check_request(entries: &[Entry], stream: &Stream) -> Result<()> {
    if !(1..=500).contains(&entries.len()) {
        let message = format!("A request has 1 to 500 records, not {}.", entries.len());
        return Err(refusal(code::VALIDATION, message));
    }
    for entry in entries {
        let (characters, size) = (entry.partition_key.chars().count(), entry.size());
        if !(1..=256).contains(&characters) {
            let message = format!("A partition key has 1 to 256 characters, not {characters}.");
            return Err(refusal(code::VALIDATION, message));
        }
        if size > stream.max_record_bytes {
            let most = stream.max_record_bytes;
            let message = format!("A record of {size} bytes exceeds the stream's limit of {most}.");
            return Err(refusal(code::VALIDATION, message));
        }
    }
    if entries.iter().map(Entry::size).sum::<usize>() > 10 * MIB {
        return Err(refusal(code::INVALID_ARGUMENT, "The records' size exceeds 10 MiB."));
    }
    Ok(())
}
