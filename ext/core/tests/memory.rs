//! What only the in-memory backend and the fault wrapper can do. The contract that the backend
//! shares with the real services is tested in the `aws` crate.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use telekinesis_core::clock::{Clock, from_epoch_millis};
use telekinesis_core::error::{Result, code};
use telekinesis_core::faults::{Effect, Fault, Faulty};
use telekinesis_core::memory::Backend;
use telekinesis_core::stream_service::StartingPoint::{Latest, TrimHorizon};
use telekinesis_core::{Entry, ServiceError, StreamService};
use tokio::time::{Instant, sleep};

const STREAM: &str = "events";
const SHARD: &str = "shardId-000000000000";
const MIB: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

fn start(shards: usize) -> (Backend, Arc<dyn StreamService>) {
    let backend = Backend::new(Clock::starting_at(from_epoch_millis(1_800_000_000_000)));
    backend.create_stream(STREAM, shards).unwrap();
    (backend.clone(), backend.stream_service(STREAM))
}

/// Of this size, key included.
fn entries(count: usize, size: usize) -> Vec<Entry> {
    let data = vec![0; size - "é".len()].into();
    vec![Entry { partition_key: "é".into(), data, explicit_hash_key: None }; count]
}

async fn accepted(stream: &dyn StreamService, count: usize, size: usize) -> Result<usize> {
    Ok(stream.put_records(&entries(count, size)).await?.iter().flatten().count())
}

#[tokio::test(start_paused = true)]
async fn size_limits_are_exact() {
    let (backend, stream) = start(1);
    for (count, size, allowed) in
        [(500, 2, true), (501, 2, false), (10, MIB, true), (11, MIB, false), (1, MIB + 1, false)]
    {
        assert_eq!(accepted(&*stream, count, size).await.is_ok(), allowed, "{count} of {size}");
    }
    backend.set_max_record_bytes(STREAM, 10 * MIB).unwrap();
    assert_eq!(accepted(&*stream, 1, 10 * MIB).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_shard_is_held_to_its_rates() {
    let (backend, stream) = start(1);
    backend.enforce_write_limits(STREAM, true).unwrap();
    for expected in [400, 400, 200, 0] {
        assert_eq!(accepted(&*stream, 400, 2).await, Ok(expected));
    }
    sleep(SECOND).await;
    assert_eq!(accepted(&*stream, 8, MIB / 4).await, Ok(4));

    backend.enforce_read_limits(STREAM, true).unwrap();
    let iterator = stream.shard_iterator(SHARD, &TrimHorizon).await.unwrap();
    for _ in 0..5 {
        assert_eq!(stream.get_records(&iterator, 1).await.unwrap().millis_behind_latest, 1000);
    }
    assert!(stream.get_records(&iterator, 1).await.unwrap_err().is_throttling());
}

#[tokio::test(start_paused = true)]
async fn throttling_and_outages_last_while_switched_on() {
    let (backend, stream) = start(1);
    backend.throttle(STREAM, true).unwrap();
    assert_eq!(accepted(&*stream, 3, 2).await, Ok(0));
    backend.throttle(STREAM, false).unwrap();
    backend.outage(true);
    assert!(accepted(&*stream, 3, 2).await.unwrap_err().is_retryable());
    assert!(backend.lease_store("app").scan().await.unwrap_err().is_retryable());
    backend.outage(false);
    assert_eq!(accepted(&*stream, 3, 2).await, Ok(3));
    assert_eq!(backend.records(STREAM).unwrap().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_auto_stream_ignores_keys() {
    let (backend, stream) = start(3);
    backend.set_auto_distribution(STREAM, true).unwrap();
    accepted(&*stream, 3, 2).await.unwrap();
    let used = backend.records(STREAM).unwrap().into_iter().map(|(shard, _)| shard);
    assert!(used.eq(backend.shards(STREAM).unwrap().into_iter().map(|shard| shard.id)));
    assert!(!stream.describe().await.unwrap().placed_by_key);
}

#[tokio::test(start_paused = true)]
async fn iterators_records_and_closed_shards_expire() {
    let (backend, stream) = start(1);
    accepted(&*stream, 1, 2).await.unwrap();
    let iterator = stream.shard_iterator(SHARD, &TrimHorizon).await.unwrap();
    backend.split_shard(STREAM, SHARD).unwrap();
    accepted(&*stream, 1, 2).await.unwrap();
    sleep(301 * SECOND).await;
    assert!(stream.get_records(&iterator, 1).await.unwrap_err().is(code::EXPIRED_ITERATOR));

    accepted(&*stream, 1, 2).await.unwrap();
    backend.set_retention(STREAM, 300 * SECOND).unwrap();
    backend.expire(STREAM).unwrap();
    assert_eq!(backend.records(STREAM).unwrap().len(), 1);
    assert!(stream.shard_iterator(SHARD, &Latest).await.unwrap_err().is(code::RESOURCE_NOT_FOUND));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_lasts_five_minutes_unless_another_takes_over() {
    let (_, stream) = start(1);
    assert!(!stream.fan_out_consumer("", "app").await.unwrap().active);
    let consumer = stream.fan_out_consumer("", "app").await.unwrap();
    let subscribe = || stream.subscribe(&consumer.arn, SHARD, &Latest);
    let mut first = subscribe().await.unwrap();
    assert!(subscribe().await.err().unwrap().is(code::RESOURCE_IN_USE));

    sleep(5 * SECOND).await;
    let (second, began) = (subscribe().await.unwrap(), Instant::now());
    assert!(first.try_next().await.unwrap_err().is(code::RESOURCE_IN_USE));
    accepted(&*stream, 2, 2).await.unwrap();
    let sizes: Vec<_> = second.map(|page| page.unwrap().records.len()).collect().await;
    assert_eq!((sizes.len(), sizes.iter().sum(), began.elapsed()), (60, 2, 300 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn faults_delay_fail_and_mislead_as_planned() {
    let (backend, stream) = start(1);
    let next = Arc::new(Mutex::new(Fault::default()));
    let plan = next.clone();
    let stream = Faulty::new(stream, move |_| std::mem::take(&mut *plan.lock()));
    let error = || ServiceError::new(code::INTERNAL_FAILURE, "planned");
    let stored = || backend.records(STREAM).unwrap().len();

    let began = Instant::now();
    *next.lock() = Fault { before: SECOND, after: SECOND, effect: Effect::Fail(error()) };
    assert_eq!((accepted(&stream, 1, 2).await, stored()), (Err(error()), 0));
    assert_eq!(began.elapsed(), 2 * SECOND);

    *next.lock() = Effect::LoseReply(error()).into();
    assert_eq!((accepted(&stream, 1, 2).await, stored()), (Err(error()), 1));

    *next.lock() = Effect::FailEntries { share: 0.5, error: error(), seed: 1 }.into();
    let spared = accepted(&stream, 100, 2).await.unwrap();
    assert!((30..70).contains(&spared) && stored() == 1 + spared);

    stream.list_shards().await.unwrap();
    backend.split_shard(STREAM, SHARD).unwrap();
    *next.lock() = Effect::Stale.into();
    assert_eq!(stream.list_shards().await.unwrap().len(), 1);
    assert_eq!(stream.list_shards().await.unwrap().len(), 3);
}
