use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use telekinesis_aws::Settings;
use telekinesis_core::error::code;
use telekinesis_core::memory::Backend;
use telekinesis_core::stream_service::{Page, StartingPoint};
use telekinesis_core::{Entry, Record, Shard, ShardId, StreamService};

use crate::support::emulator::Emulator;
use crate::support::{SHARD, connect, entry, eventually, settings};

pub enum Kinesis {
    Memory(Backend),
    Emulated { emulator: Emulator, admin: aws_sdk_kinesis::Client },
}

pub async fn check_basics(kinesis: &Kinesis) {
    a_missing_stream_is_not_found(&*kinesis.open("missing")).await;
    let stream = kinesis.create("placement", 2).await;
    a_stream_describes_itself(&*stream).await;
    records_land_by_hash_and_come_back_whole(&*stream).await;
    one_bad_entry_refuses_the_request(&*stream).await;
    reading_starts_where_asked(&*kinesis.create("positions", 1).await).await;
    resharding_closes_the_parents(kinesis).await;
}

pub async fn check_what_kinesalite_lacks(kinesis: &Kinesis) {
    let arn = kinesis.create("modern", 1).await.describe().await.unwrap().arn;
    let stream = &*kinesis.open(&arn);
    let first = stream.put_record(&entry("key", "first")).await.unwrap();
    put_all(stream, &[entry("key", "second")]).await;

    let consumer = async || stream.fan_out_consumer(&arn, "app").await.ok().filter(|it| it.active);
    let consumer = eventually(consumer).await;
    let from = StartingPoint::AfterSequenceNumber(first.sequence_number);
    let mut pages = stream.subscribe(&consumer.arn, SHARD, &from).await.unwrap();
    let pushed = async || pages.try_next().await.unwrap().unwrap().records.pop();
    assert_eq!(eventually(pushed).await.data, "second");

    let shards = kinesis.split(stream, "modern").await;
    let (records, last) =
        read(stream, SHARD, StartingPoint::TrimHorizon, |page| page.next.is_none()).await;
    assert_eq!(data(&records), ["first", "second"]);
    let mut children = last.child_shards;
    children.sort_by_key(|child| child.id.clone());
    assert_eq!(children, shards[1..]);
}

async fn a_missing_stream_is_not_found(stream: &dyn StreamService) {
    let errors = [
        stream.describe().await.unwrap_err(),
        stream.list_shards().await.unwrap_err(),
        stream.put_record(&entry("key", "")).await.unwrap_err(),
        stream.put_records(&[entry("key", "")]).await.unwrap_err(),
        stream.shard_iterator(SHARD, &StartingPoint::Latest).await.unwrap_err(),
    ];
    for error in errors {
        assert!(error.is(code::RESOURCE_NOT_FOUND) && !error.is_retryable(), "{error}");
        assert!(error.message.contains("missing") && error.status == Some(400), "{error:?}");
    }
}

async fn a_stream_describes_itself(stream: &dyn StreamService) {
    let summary = stream.describe().await.unwrap();
    assert!(summary.arn.ends_with(&format!(":stream/{}", stream.stream())));
    assert_eq!(summary.retention, Duration::from_hours(24));
    assert_eq!((summary.max_record_bytes, summary.placed_by_key), (1 << 20, true));
    assert!(is_recent(summary.created_at.unwrap()) && is_recent(summary.service_time.unwrap()));
}

async fn records_land_by_hash_and_come_back_whole(stream: &dyn StreamService) {
    let mut entries: Vec<_> = (0..20).map(|key| entry(&key.to_string(), vec![key; 9])).collect();
    entries.extend([
        entry("empty", ""),
        entry("\"é\\😀\n", Vec::from_iter(0..=255)),
        entry("large", vec![0xfb; 200_000]),
        Entry { explicit_hash_key: Some(0), ..entry("steered", "low") },
        Entry { explicit_hash_key: Some(u128::MAX), ..entry("steered", "high") },
    ]);
    let mut placed = put_all(stream, &entries).await;
    entries.push(Entry { explicit_hash_key: Some(1), ..entry("abc", "alone") });
    placed.push(stream.put_record(entries.last().unwrap()).await.unwrap().shard_id);

    let shards = shards(stream).await;
    assert_eq!(shards.len(), 2);
    for shard in shards {
        let sent = entries.iter().zip(&placed);
        let sent: Vec<_> =
            sent.filter(|(entry, _)| shard.hash_range.contains(&entry.hash_key())).collect();
        let records = read_count(stream, &shard.id, StartingPoint::TrimHorizon, sent.len()).await;
        assert!(records.is_sorted_by(|a, b| a.sequence_number < b.sequence_number));
        for ((entry, shard_id), record) in sent.into_iter().zip(records) {
            assert_eq!(*shard_id, shard.id);
            assert_eq!(record.partition_key.as_ref(), Some(&entry.partition_key));
            assert!(record.data == entry.data && is_recent(record.arrival));
        }
    }
}

async fn one_bad_entry_refuses_the_request(stream: &dyn StreamService) {
    let entries = [entry("key", ""), entry(&"k".repeat(257), "")];
    let error = stream.put_records(&entries).await.unwrap_err();
    assert!(error.is(code::VALIDATION) || error.is(code::INVALID_ARGUMENT), "{error}");
    assert!(!error.is_retryable());
}

async fn reading_starts_where_asked(stream: &dyn StreamService) {
    put_all(stream, &[entry("key", "a")]).await;
    let second = stream.put_record(&entry("key", "b")).await.unwrap().sequence_number;
    let latest = stream.shard_iterator(SHARD, &StartingPoint::Latest).await.unwrap();
    // kinesalite tells time to the second.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    put_all(stream, &[entry("key", "c")]).await;
    let new = stream.get_records(&latest, 10).await.unwrap().records;
    assert_eq!(data(&new), ["c"]);

    for (from, expected) in [
        (StartingPoint::TrimHorizon, &["a", "b", "c"][..]),
        (StartingPoint::AtSequenceNumber(second.clone()), &["b", "c"]),
        (StartingPoint::AfterSequenceNumber(second.clone()), &["c"]),
        (StartingPoint::AtTimestamp(new[0].arrival - Duration::from_millis(10)), &["c"]),
    ] {
        assert_eq!(data(&read_count(stream, SHARD, from, expected.len()).await), expected);
    }
    let unknown = stream.shard_iterator("shardId-000000000009", &StartingPoint::Latest).await;
    assert!(unknown.unwrap_err().is(code::RESOURCE_NOT_FOUND));
}

async fn resharding_closes_the_parents(kinesis: &Kinesis) {
    let stream = &*kinesis.create("lineage", 1).await;
    put_all(stream, &[entry("key", "before")]).await;
    let split = kinesis.split(stream, "lineage").await;
    let shards = kinesis.merge(stream, &split[1], &split[2]).await;

    let [root, low, high, merged] = &shards[..] else { panic!("{shards:?}") };
    assert_eq!([root.open, low.open, high.open, merged.open], [false, false, false, true]);
    assert!(root.parents.is_empty());
    assert!(low.parents == [root.id.clone()] && high.parents == low.parents);
    assert_eq!(merged.parents, [low.id.clone(), high.id.clone()]);
    assert_eq!(low.hash_range, 0..=u128::MAX / 2);
    assert_eq!(high.hash_range, u128::MAX / 2 + 1..=u128::MAX);
    assert_eq!(merged.hash_range, root.hash_range);

    let placed = async || Some(stream.put_record(&entry("key", "after")).await.ok()?.shard_id);
    assert_eq!(eventually(placed).await, merged.id);
    let (records, _) =
        read(stream, SHARD, StartingPoint::TrimHorizon, |page| page.next.is_none()).await;
    assert_eq!(data(&records), ["before"]);
}

impl Kinesis {
    fn open(&self, stream: &str) -> Arc<dyn StreamService> {
        match self {
            Self::Memory(backend) => backend.stream_service(stream),
            Self::Emulated { emulator, .. } => {
                connect(Settings { stream: stream.into(), ..settings(&emulator.url) })
            }
        }
    }

    async fn create(&self, name: &str, shards: u8) -> Arc<dyn StreamService> {
        match self {
            Self::Memory(backend) => backend.create_stream(name, shards.into()).unwrap(),
            Self::Emulated { admin, .. } => {
                let request = admin.create_stream().stream_name(name).shard_count(shards.into());
                settle(admin, name, async || request.clone().send().await.ok()).await;
            }
        }
        self.open(name)
    }

    /// Halves a stream's only shard, and lists the shards.
    async fn split(&self, stream: &dyn StreamService, name: &str) -> Vec<Shard> {
        match self {
            Self::Memory(backend) => drop(backend.split_shard(name, SHARD).unwrap()),
            Self::Emulated { admin, .. } => {
                let request = admin.split_shard().stream_name(name).shard_to_split(SHARD);
                let request = request.new_starting_hash_key((1u128 << 127).to_string());
                settle(admin, name, async || request.clone().send().await.ok()).await;
            }
        }
        shards(stream).await
    }

    async fn merge(&self, stream: &dyn StreamService, low: &Shard, high: &Shard) -> Vec<Shard> {
        let name = stream.stream();
        match self {
            Self::Memory(backend) => drop(backend.merge_shards(name, &low.id, &high.id).unwrap()),
            Self::Emulated { admin, .. } => {
                let request = admin.merge_shards().stream_name(name).shard_to_merge(&*low.id);
                let request = request.adjacent_shard_to_merge(&*high.id);
                settle(admin, name, async || request.clone().send().await.ok()).await;
            }
        }
        shards(stream).await
    }
}

/// Makes a change, in spite of kinesis-mock's rate limits, and waits for the stream to be active.
async fn settle<T>(
    admin: &aws_sdk_kinesis::Client,
    stream: &str,
    change: impl AsyncFnMut() -> Option<T>,
) {
    eventually(change).await;
    eventually(async || {
        let reply = admin.describe_stream_summary().stream_name(stream).send().await.ok()?;
        (reply.stream_description_summary?.stream_status.as_str() == "ACTIVE").then_some(())
    })
    .await;
}

async fn shards(stream: &dyn StreamService) -> Vec<Shard> {
    let mut shards = stream.list_shards().await.unwrap();
    shards.sort_by_key(|shard| shard.id.clone());
    shards
}

async fn put_all(stream: &dyn StreamService, entries: &[Entry]) -> Vec<ShardId> {
    stream.put_records(entries).await.unwrap().into_iter().map(Result::unwrap).collect()
}

/// In pages of two, up to and including the page that is `last`.
async fn read(
    stream: &dyn StreamService,
    shard: &str,
    from: StartingPoint,
    mut last: impl FnMut(&Page) -> bool,
) -> (Vec<Record>, Page) {
    let mut iterator = stream.shard_iterator(shard, &from).await.unwrap();
    let mut records = Vec::new();
    eventually(async || {
        let page = stream.get_records(&iterator, 2).await.unwrap();
        assert!(page.records.len() <= 2);
        records.extend(page.records.iter().cloned());
        if last(&page) {
            return Some((records.clone(), page));
        }
        iterator = page.next.expect("the shard is open");
        None
    })
    .await
}

/// Fails if the shard holds more.
async fn read_count(
    stream: &dyn StreamService,
    shard: &str,
    from: StartingPoint,
    count: usize,
) -> Vec<Record> {
    let (records, last) = read(stream, shard, from, |page| page.records.is_empty()).await;
    assert!(last.next.is_some(), "an open shard has no end");
    assert_eq!(records.len(), count);
    records
}

fn data(records: &[Record]) -> Vec<&str> {
    records.iter().map(|record| str::from_utf8(&record.data).unwrap()).collect()
}

fn is_recent(time: SystemTime) -> bool {
    let (now, margin) = (SystemTime::now(), Duration::from_mins(10));
    (now - margin..now + margin).contains(&time)
}
