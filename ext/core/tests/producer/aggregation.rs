//! Packing by shard, while the shards change.

use std::time::Duration;

use telekinesis_core::error::code;
use telekinesis_core::faults::{Effect, Fault, Operation};
use telekinesis_core::producer::{Producer, Settings};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::rig::{LATENCY, MIB, Rig, STREAM, error, put, put_many, settings, slow, up_to};

fn packer(rig: &Rig) -> Producer {
    rig.producer(Settings { aggregate: true, ..settings() })
}

fn stored(rig: &Rig) -> usize {
    rig.backend.records(STREAM).unwrap().len()
}

/// Sends 1,000 records, makes the change while 1,000 more are on their way, then sends 1,000 more.
/// Returns how many Kinesis records the last thousand took.
async fn across(rig: &Rig, change: impl FnOnce()) -> usize {
    let producer = packer(rig);
    put_many(&producer, 0..1000, 300).await;
    producer.flush().await;
    put_many(&producer, 1000..2000, 300).await;
    let changing = async {
        sleep(LATENCY / 4).await;
        change();
    };
    tokio::join!(producer.flush(), changing);
    let before = stored(rig);
    put_many(&producer, 2000..3000, 300).await;
    producer.flush().await;
    assert!(rig.request_sizes().len() <= 8, "{:?}", rig.request_sizes());
    stored(rig) - before
}

#[tokio::test(start_paused = true)]
async fn records_are_packed_by_shard_and_keep_each_keys_order() {
    let rig = Rig::new(4);
    let producer = packer(&rig);
    put_many(&producer, 0..20_000, 500).await;
    producer.flush().await;

    assert_eq!(rig.numbers(), up_to(20_000));
    assert!(rig.first_arrivals().values().all(|numbers| numbers.is_sorted()));
    assert!(stored(&rig) <= 60);
}

#[tokio::test(start_paused = true)]
async fn an_aggregate_stays_within_50_kib_and_a_larger_record_goes_bare() {
    let rig = Rig::new(1);
    let producer = packer(&rig);
    let key = "é".repeat(256);
    let sizes = (24_700..24_900).chain([MIB - key.len(), 8, 8]);
    for (number, size) in (0..).zip(sizes) {
        put(&producer, &key, number, size).await;
    }
    producer.flush().await;

    assert_eq!(rig.first_arrivals()[&key], up_to(203));
    let records = rig.backend.records(STREAM).unwrap();
    let sizes: Vec<_> = records.iter().map(|(_, it)| it.data.len() + key.len()).collect();
    assert_eq!(sizes.iter().filter(|&&size| size > 50 << 10).collect::<Vec<_>>(), [&MIB]);
    assert!(sizes.iter().any(|&size| size > 49 << 10 && size < MIB));
}

#[tokio::test(start_paused = true)]
async fn an_aggregate_that_straddles_a_split_is_sent_again_whole() {
    let rig = Rig::new(1);
    let split = || drop(rig.backend.split_shard(STREAM, &rig.open_shards()[0].id).unwrap());
    assert!(across(&rig, split).await <= 4);
    assert_eq!(rig.numbers(), up_to(3000));
}

#[tokio::test(start_paused = true)]
async fn a_merge_needs_no_resend() {
    let rig = Rig::new(2);
    let shards = rig.open_shards();
    let merge = || drop(rig.backend.merge_shards(STREAM, &shards[0].id, &shards[1].id).unwrap());
    assert!(across(&rig, merge).await <= 3);
    assert_eq!((rig.numbers(), rig.seen.lock().attempts()), (up_to(3000), 3000));
}

#[tokio::test(start_paused = true)]
async fn a_stream_recreated_with_other_shards_loses_nothing() {
    for (before, after) in [(2, 4), (4, 3), (3, 1), (1, 2)] {
        let rig = Rig::new(before);
        let recreate = || {
            rig.backend.delete_stream(STREAM).unwrap();
            rig.backend.create_stream(STREAM, after).unwrap();
        };
        assert!(across(&rig, recreate).await <= 6);
        assert_eq!(rig.numbers(), up_to(3000)[1000..], "{before} shards to {after}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_switch_to_auto_distribution_ends_aggregation() {
    let rig = Rig::new(3);
    let producer = packer(&rig);
    put_many(&producer, 0..3000, 300).await;
    producer.flush().await;
    rig.backend.set_auto_distribution(STREAM, true).unwrap();
    put_many(&producer, 3000..6000, 300).await;
    producer.flush().await;

    let before = stored(&rig);
    put_many(&producer, 6000..7000, 300).await;
    producer.flush().await;
    assert_eq!((rig.numbers(), stored(&rig) - before), (up_to(7000), 1000));
}

#[tokio::test(start_paused = true)]
async fn without_a_listing_records_go_singly_and_soon() {
    let denied = slow(Effect::Fail(error(code::ACCESS_DENIED)));
    let hung = Fault { before: Duration::from_secs(30), ..Fault::default() };
    for (call, fault) in [
        (Operation::ListShards, denied.clone()),
        (Operation::Describe, denied),
        (Operation::ListShards, hung),
    ] {
        let plan = move |made| if made == call { fault.clone() } else { slow(Effect::None) };
        let (rig, began) = (Rig::with_faults(2, plan), Instant::now());
        let producer = packer(&rig);
        put_many(&producer, 0..100, 10).await;
        producer.flush().await;
        assert_eq!((rig.numbers(), stored(&rig)), (up_to(100), 100));
        assert!(began.elapsed() < Duration::from_secs(3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_fails_ends_packing_only_once_the_map_is_old() {
    let mut listings = 0..;
    let rig = Rig::with_faults(1, move |call| {
        let fails = call == Operation::ListShards && listings.next() > Some(0);
        slow(if fails { Effect::Fail(error("LimitExceededException")) } else { Effect::None })
    });
    let producer = packer(&rig);
    let mut packed = Vec::new();
    for second in 0..70 {
        let (before, next_second) = (stored(&rig), Instant::now() + Duration::from_secs(1));
        put_many(&producer, second * 10..second * 10 + 10, 10).await;
        timeout_at(next_second, producer.flush()).await.unwrap();
        packed.push(stored(&rig) - before == 1);
        sleep_until(next_second).await;
    }
    assert_eq!((&packed[..60], &packed[61..]), (&[true; 60][..], &[false; 9][..]));
    // The aggregate that is in flight as the map lapses cannot be judged, so its members go again.
    let mut expected = [up_to(700), (600..610).collect()].concat();
    expected.sort_unstable();
    assert_eq!(rig.numbers(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_stays_stale_costs_one_resend_a_record() {
    let rig = Rig::with_faults(1, |_| slow(Effect::Stale));
    let producer = packer(&rig);
    put_many(&producer, 0..100, 100).await;
    producer.flush().await;
    rig.backend.split_shard(STREAM, &rig.open_shards()[0].id).unwrap();
    put_many(&producer, 100..5000, 100).await;
    producer.flush().await;
    let mut numbers = rig.numbers();
    numbers.dedup();
    assert_eq!(numbers, up_to(5000));
    assert!(rig.seen.lock().attempts() <= 100 + 2 * 4900);
}
