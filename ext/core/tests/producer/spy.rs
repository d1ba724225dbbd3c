//! A stream service that watches the requests that pass through it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use telekinesis_core::error::Result;
use telekinesis_core::stream_service::{
    FanOutConsumer, Page, Placement, StartingPoint, StreamSummary,
};
use telekinesis_core::{Entry, Record, SequenceNumber, Shard, ShardId, StreamService, aggregation};
use tokio::time::Instant;

#[derive(Clone)]
pub struct Sent {
    pub at: Instant,
    pub entries: usize,
    pub bytes: usize,
    /// The numbers of the records in it, aggregated or not.
    pub numbers: Vec<u64>,
}

#[derive(Default)]
pub struct Seen {
    pub requests: Vec<Sent>,
    /// A record's number for each time that a reply said it was written.
    pub acknowledged: Vec<u64>,
    pub most_in_flight: usize,
    pub keys_in_two_requests: usize,
    in_flight: usize,
    keys_in_flight: BTreeSet<String>,
}

impl Seen {
    pub fn attempts(&self) -> usize {
        self.requests.iter().map(|sent| sent.numbers.len()).sum()
    }
}

pub struct Spy {
    pub inner: Arc<dyn StreamService>,
    pub seen: Arc<Mutex<Seen>>,
}

/// A test record's data begins with its number.
pub fn number_in(data: &[u8]) -> u64 {
    u64::from_be_bytes(*data.first_chunk().expect("it has a number"))
}

pub fn unpacked(record: Record) -> Vec<Record> {
    let mut members = Vec::new();
    aggregation::unpack(record, &mut members);
    members
}

fn members_of(entry: &Entry) -> Vec<Record> {
    unpacked(Record {
        data: entry.data.clone(),
        partition_key: Some(entry.partition_key.clone()),
        sequence_number: SequenceNumber::parse("0").unwrap(),
        arrival: std::time::UNIX_EPOCH,
        member_index: None,
        explicit_hash_key: None,
    })
}

pub fn key_of(record: &Record) -> String {
    record.partition_key.as_ref().unwrap().to_string()
}

/// Ends when the request is answered or cancelled.
struct InFlight<'a>(&'a Mutex<Seen>, BTreeSet<String>);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut seen = self.0.lock();
        seen.in_flight -= 1;
        self.1.iter().for_each(|key| _ = seen.keys_in_flight.remove(key));
    }
}

#[async_trait]
impl StreamService for Spy {
    async fn put_records(&self, entries: &[Entry]) -> Result<Vec<Result<ShardId>>> {
        let members: Vec<_> = entries.iter().map(members_of).collect();
        let number = |record: &Record| number_in(&record.data);
        let flight = InFlight(&self.seen, members.iter().flatten().map(key_of).collect());
        {
            let mut seen = self.seen.lock();
            seen.requests.push(Sent {
                at: Instant::now(),
                entries: entries.len(),
                bytes: entries.iter().map(Entry::size).sum(),
                numbers: members.iter().flatten().map(number).collect(),
            });
            seen.in_flight += 1;
            seen.most_in_flight = seen.most_in_flight.max(seen.in_flight);
            for key in &flight.1 {
                seen.keys_in_two_requests += usize::from(!seen.keys_in_flight.insert(key.clone()));
            }
        }
        let outcomes = self.inner.put_records(entries).await?;
        let written = members.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        self.seen.lock().acknowledged.extend(written.flat_map(|(members, _)| members).map(number));
        Ok(outcomes)
    }

    fn stream(&self) -> &str {
        self.inner.stream()
    }

    async fn describe(&self) -> Result<StreamSummary> {
        self.inner.describe().await
    }

    async fn list_shards(&self) -> Result<Vec<Shard>> {
        self.inner.list_shards().await
    }

    async fn put_record(&self, entry: &Entry) -> Result<Placement> {
        self.inner.put_record(entry).await
    }

    async fn shard_iterator(&self, _: &str, _: &StartingPoint) -> Result<String> {
        unreachable!("a producer does not read")
    }

    async fn get_records(&self, _: &str, _: usize) -> Result<Page> {
        unreachable!("a producer does not read")
    }

    async fn fan_out_consumer(&self, _: &str, _: &str) -> Result<FanOutConsumer> {
        unreachable!("a producer does not read")
    }

    async fn subscribe(
        &self,
        _: &str,
        _: &str,
        _: &StartingPoint,
    ) -> Result<BoxStream<'static, Result<Page>>> {
        unreachable!("a producer does not read")
    }
}
