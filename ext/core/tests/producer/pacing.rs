//! Sending to shards that enforce Kinesis's limits.

use std::time::Duration;

use futures::future::join_all;
use telekinesis_core::producer::{Disposal, Producer, Settings, SyncProducer};
use telekinesis_core::shard::hash_key;
use tokio::time::{Instant, interval, sleep, timeout};

use crate::rig::{MIB, Rig, STREAM, put, put_many, settings, take_held, up_to};

const SECONDS: u64 = 20;

fn limited(shards: usize) -> Rig {
    let rig = Rig::new(shards);
    rig.backend.enforce_write_limits(STREAM, true).unwrap();
    rig
}

async fn offer(producer: &Producer, a_second: f64, size: usize, key: impl Fn(u64) -> String) {
    let (mut ticks, began, mut number) = (interval(Duration::from_millis(10)), Instant::now(), 0);
    let endless = async {
        loop {
            ticks.tick().await;
            while (number as f64) < began.elapsed().as_secs_f64() * a_second {
                put(producer, &key(number), number, size).await;
                number += 1;
            }
        }
    };
    timeout(Duration::from_secs(SECONDS), endless).await.unwrap_err();
}

/// With three times the capacity on offer: goodput as a share of capacity, and attempts a record.
async fn overload(rig: &Rig, producers: usize, size: usize, keys: u64) -> (f64, f64) {
    let capacity = rig.open_shards().len() as f64 * (MIB as f64 / (size + 10) as f64).min(1000.0);
    let producers: Vec<_> = (0..producers).map(|_| rig.producer(settings())).collect();
    let each = 3.0 * capacity / producers.len() as f64;
    let key = |number| format!("key-{}", number % keys);
    join_all(producers.iter().map(|producer| offer(producer, each, size, key))).await;

    let seen = rig.seen.lock();
    let written = seen.acknowledged.len() as f64;
    let figures = (written / (capacity * SECONDS as f64), seen.attempts() as f64 / written);
    println!(
        "{capacity:.0}/s, {} producers, {size} B, {keys} keys: {figures:.3?}",
        producers.len()
    );
    figures
}

#[tokio::test(start_paused = true)]
async fn an_overloaded_stream_is_kept_busy_with_few_wasted_attempts() {
    let all = u64::MAX;
    for (shards, size, keys) in [
        (1, 100, all),
        (1, 100, 1),
        (4, 100, all),
        (4, 100, 200),
        (2, 5000, all),
        (2, 100_000, all),
        (12, 8, all),
    ] {
        let (goodput, attempts) = overload(&limited(shards), 1, size, keys).await;
        assert!(goodput >= 0.9 && attempts <= 1.3, "{shards} shards: {goodput}, {attempts}");
    }
}

#[tokio::test(start_paused = true)]
async fn producers_that_share_a_shard_slow_down_together() {
    let (goodput, attempts) = overload(&limited(1), 4, 100, u64::MAX).await;
    assert!(goodput >= 0.9 && attempts <= 1.6, "{goodput}, {attempts}");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_places_records_itself_is_paced_as_a_whole() {
    let rig = limited(4);
    rig.backend.set_auto_distribution(STREAM, true).unwrap();
    let (goodput, attempts) = overload(&rig, 1, 100, u64::MAX).await;
    assert!(goodput >= 0.9 && attempts <= 1.3, "{goodput}, {attempts}");
}

#[tokio::test(start_paused = true)]
async fn a_hot_shard_neither_fails_nor_delays_the_others() {
    let rig = limited(4);
    let producer = rig.producer(Settings { retries: Some(5), ..settings() });
    let is_hot = |key: &String| hash_key(key) < 1 << 126;
    let (hot, cool): (Vec<_>, Vec<_>) = (0..60_000).map(|it| format!("key-{it}")).partition(is_hot);
    let key = |number: u64| {
        let keys = if number.is_multiple_of(3) { &cool } else { &hot };
        keys[number as usize % keys.len()].clone()
    };
    offer(&producer, 4500.0, 100, key).await;
    sleep(Duration::from_millis(500)).await;

    let cool_written = rig.numbers().iter().filter(|number| number.is_multiple_of(3)).count();
    assert_eq!(cool_written as u64, producer.stats().accepted.div_ceil(3));
    assert!(producer.stats().buffered > 30_000);
    producer.flush().await;
    assert_eq!(take_held(&producer, 1).len(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_pace_follows_a_split_and_lifts_when_the_throttling_ends() {
    let rig = limited(1);
    let producer = rig.producer(settings());
    put_many(&producer, 0..100_000, u64::MAX).await;
    sleep(Duration::from_secs(5)).await;
    rig.backend.split_shard(STREAM, &rig.open_shards()[0].id).unwrap();
    let before = producer.stats().confirmed;
    sleep(Duration::from_secs(10)).await;
    assert!(producer.stats().confirmed - before >= 19_000);

    rig.backend.enforce_write_limits(STREAM, false).unwrap();
    timeout(Duration::from_secs(5), producer.flush()).await.unwrap();
    assert_eq!(rig.numbers(), up_to(100_000));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_takes_nothing_is_not_hammered_and_recovers_at_once() {
    let rig = Rig::new(1);
    rig.backend.throttle(STREAM, true).unwrap();
    let producer = rig.producer(settings());
    put_many(&producer, 0..50_000, u64::MAX).await;
    sleep(Duration::from_secs(60)).await;
    assert!(rig.seen.lock().attempts() < 40_000);

    rig.backend.throttle(STREAM, false).unwrap();
    timeout(Duration::from_secs(8), producer.flush()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn pacing_does_not_put_off_giving_up() {
    let rig = Rig::new(1);
    rig.backend.throttle(STREAM, true).unwrap();
    let producer = rig.producer(Settings { retries: Some(5), ..settings() });
    put_many(&producer, 0..1000, u64::MAX).await;
    timeout(Duration::from_secs(15), producer.flush()).await.unwrap();
    assert_eq!((take_held(&producer, 1).len(), rig.seen.lock().attempts()), (1000, 6000));
}

#[tokio::test(start_paused = true)]
async fn one_put_all_leaves_its_pace_to_the_next() {
    let (rig, began) = (limited(1), Instant::now());
    let settings = Settings { retries: Some(5), disposal: Disposal::Caller, ..settings() };
    let producer = SyncProducer::new(settings, rig.context.clone());
    for first in (0..20_000).step_by(500) {
        let job = producer.begin_job();
        put_many(job.producer(), first..first + 500, u64::MAX).await;
        assert!(job.finish().await.records.is_empty());
    }
    assert_eq!(rig.numbers(), up_to(20_000));
    let (seconds, attempts) = (began.elapsed().as_secs_f64(), rig.seen.lock().attempts());
    assert!(seconds <= 22.0 && attempts <= 26_000, "{seconds} s, {attempts} attempts");
}
