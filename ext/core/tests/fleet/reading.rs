//! Starting points, crashes, shard ends and bounds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use telekinesis_core::clock::epoch_millis;
use telekinesis_core::consumer::{Crash, InitialPosition};
use telekinesis_core::error::code;
use telekinesis_core::faults::{Fault, Operation};
use tokio::time::{Instant, sleep};

use crate::application::Style;
use crate::fleet::{Fleet, STREAM, ordinary, seconds};
use crate::leases::{afflict, failure};

/// A stream with two generations of records that the application must not get.
async fn with_history() -> Fleet {
    let mut fleet = Fleet::new(2);
    fleet.owes_records = false;
    fleet.write(20).await;
    fleet.split(0);
    fleet.write(20).await;
    sleep(seconds(2)).await;
    fleet.owes_records = true;
    fleet
}

async fn assert_gets_only_what_is_owed(fleet: &Fleet) {
    fleet.catches_up().await;
    assert!(fleet.ledger().records.iter().all(|record| record.is_owed || record.deliveries == 0));
}

pub fn count(fleet: &mut Fleet, operation: Operation) -> Arc<AtomicUsize> {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    fleet.plan = Arc::new(move |call| {
        counted.fetch_add(usize::from(call == operation), Ordering::Relaxed);
        ordinary()
    });
    calls
}

#[tokio::test(start_paused = true)]
async fn latest_stays_where_the_application_first_started_whatever_its_clock() {
    for skew in [(0, 0), (3600, 0), (0, 3600)] {
        let mut fleet = with_history().await;
        fleet.settings.initial_position = InitialPosition::Latest;
        fleet.skew = (seconds(skew.0), seconds(skew.1));
        fleet.start(1);
        // Killed with only its first lease written.
        fleet.within(seconds(1), |fleet| !fleet.leases().is_empty()).await.unwrap();
        fleet.members.clear();
        fleet.write(50).await;
        fleet.merge(1);
        fleet.write(50).await;
        sleep(seconds(60)).await;
        fleet.start(1);
        assert_gets_only_what_is_owed(&fleet).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_starts_at_a_time_in_the_past_or_the_future() {
    for starts_early in [false, true] {
        let mut fleet = with_history().await;
        let time = epoch_millis(fleet.now() + seconds(10));
        fleet.settings.initial_position = InitialPosition::AtTimestamp(time);
        fleet.start(usize::from(starts_early));
        fleet.owes_records = false;
        fleet.load(seconds(5)).await;
        sleep(seconds(6)).await;
        fleet.owes_records = true;
        fleet.write(50).await;
        fleet.start(usize::from(!starts_early));
        assert_gets_only_what_is_owed(&fleet).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_in_the_middle_of_an_aggregate_resumes_there() {
    let mut fleet = Fleet::new(1);
    fleet.settings.max_records = 4;
    let crashes = AtomicUsize::new(0);
    fleet.mishaps = Arc::new(move |serials| {
        let crashes = serials.contains(&5) && crashes.fetch_add(1, Ordering::Relaxed) < 2;
        (Duration::ZERO, if crashes { Err(Crash("Injected.".into())) } else { Ok(()) })
    });
    fleet.write_aggregate(10).await;
    fleet.start(1);
    fleet.catches_up().await;
    let deliveries: Vec<_> =
        fleet.ledger().records.iter().map(|record| record.deliveries).collect();
    assert_eq!(deliveries, [1, 1, 1, 1, 3, 3, 3, 3, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn only_the_records_that_fail_alone_are_dead_letters() {
    const POISON: [usize; 4] = [0, 41, 42, 99];
    let mut fleet = Fleet::new(1);
    (fleet.style, fleet.settings.dead_letter) = (Style::Passive, true);
    fleet.mishaps = Arc::new(|serials| {
        // Large batches fail too, though none of their records would alone.
        let fails = serials.len() > 20 || serials.iter().any(|serial| POISON.contains(serial));
        (Duration::ZERO, if fails { Err(Crash("Injected.".into())) } else { Ok(()) })
    });
    fleet.write(100).await;
    fleet.split(0);
    fleet.write(10).await;
    fleet.start(1);
    fleet.catches_up().await;
    assert_eq!(*fleet.world.dead_letters.lock(), POISON);
}

#[tokio::test(start_paused = true)]
async fn children_wait_for_a_checkpoint_of_the_last_record() {
    for style in [Style::Passive, Style::TimerOnly] {
        let mut fleet = Fleet::new(1);
        fleet.style = style;
        fleet.write(10).await;
        fleet.split(0);
        fleet.write(10).await;
        fleet.start(1);
        sleep(seconds(5)).await;
        let problems = fleet.members[0].worker.stats().problems();
        assert!(problems[0].contains("auto_checkpoint"), "{problems:?}");

        sleep(seconds(60)).await;
        let problems = fleet.members[0].worker.stats().problems();
        let expected = if style == Style::Passive { (10, 1) } else { (0, 0) };
        assert_eq!((fleet.ledger().missing(), problems.len()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn hung_processors_are_reported_and_starve_no_other_shard() {
    let mut fleet = Fleet::new(20);
    (fleet.settings.max_prefetch_bytes, fleet.record_bytes) = (1 << 16, 4096);
    let hung = AtomicUsize::new(0);
    fleet.mishaps = Arc::new(move |serials| {
        let hangs = !serials.is_empty() && hung.fetch_add(1, Ordering::Relaxed) < 15;
        (seconds(if hangs { 3600 } else { 0 }), Ok(()))
    });
    fleet.start(1);
    fleet.load(seconds(10)).await;
    sleep(seconds(70)).await;

    let stats = fleet.members[0].worker.stats();
    assert_eq!(stats.problems().len(), 15);
    let is_well = |shard| stats.shards[shard].stall.is_none();
    assert!(
        fleet.ledger().records.iter().all(|record| record.is_committed == is_well(&record.shard))
    );
}

#[tokio::test(start_paused = true)]
async fn a_processor_that_keeps_failing_slowly_stays_stalled() {
    let mut fleet = Fleet::new(1);
    fleet.mishaps = Arc::new(|serials| match serials {
        [] => (Duration::ZERO, Ok(())),
        _ => (seconds(70), Err(Crash("Injected.".into()))),
    });
    fleet.write(1).await;
    fleet.start(1);
    sleep(seconds(150)).await;
    let is_healthy = |fleet: &Fleet| fleet.members[0].worker.stats().problems().is_empty();
    assert_eq!(fleet.within(seconds(300), is_healthy).await, None);
}

#[tokio::test(start_paused = true)]
async fn read_ahead_stops_at_its_bound() {
    let mut fleet = Fleet::new(40);
    (fleet.settings.max_prefetch_bytes, fleet.settings.concurrency) = (1 << 20, 1);
    (fleet.settings.max_records, fleet.record_bytes) = (10, 20_000);
    fleet.mishaps =
        Arc::new(|serials| (seconds(if serials.is_empty() { 0 } else { 3600 }), Ok(())));
    fleet.write(2000).await;
    let reads = count(&mut fleet, Operation::GetRecords);
    fleet.start(1);
    sleep(seconds(30)).await;
    // One page of 200 kB is with the processor, and five fit in the bound.
    assert!((2..=6).contains(&reads.load(Ordering::Relaxed)), "{reads:?}");
}

#[tokio::test(start_paused = true)]
async fn a_shard_that_is_behind_is_read_at_the_limit_of_the_service() {
    let mut fleet = Fleet::new(1);
    fleet.settings.max_records = 10;
    fleet.backend().enforce_read_limits(STREAM, true).unwrap();
    fleet.write(1000).await;
    let reads = count(&mut fleet, Operation::GetRecords);
    fleet.start(1);
    // A hundred pages at five a second, and hardly a call throttled.
    assert!(fleet.catches_up().await < seconds(22));
    assert!(reads.load(Ordering::Relaxed) < 105, "{reads:?}");
}

#[tokio::test(start_paused = true)]
async fn pages_are_small_for_a_quick_processor_and_grow_for_a_slow_one() {
    for (pause, records) in [(0, 10..=11), (2, 40..=43)] {
        let mut fleet = Fleet::new(1);
        fleet.record_bytes = 100_000;
        let sizes = Arc::new(Mutex::new(Vec::new()));
        let noted = sizes.clone();
        fleet.mishaps = Arc::new(move |serials| {
            noted.lock().push(serials.len());
            (seconds(pause), Ok(()))
        });
        fleet.write(300).await;
        fleet.start(1);
        fleet.catches_up().await;
        // After `init`, and the pages that were read before the size and the pace were known.
        assert!(records.contains(&sizes.lock()[4]), "{sizes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_processor_slower_than_an_iterator_lasts_loses_nothing() {
    for fan_out in [false, true] {
        let mut fleet = Fleet::new(1);
        (fleet.settings.max_records, fleet.settings.fan_out) = (5, fan_out);
        fleet.mishaps =
            Arc::new(|serials| (seconds(if serials.contains(&0) { 400 } else { 0 }), Ok(())));
        fleet.start(1);
        fleet.load(seconds(10)).await;
        sleep(seconds(400)).await;
        fleet.catches_up().await;
        assert_eq!(fleet.ledger().repeats(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn not_found_alone_finishes_no_shard() {
    let mut fleet = Fleet::new(2);
    let until = afflict(&mut fleet, Operation::GetRecords, failure(code::RESOURCE_NOT_FOUND));
    *until.lock() = Instant::now() + seconds(20);
    fleet.write(20).await;
    fleet.start(1);
    fleet.catches_up().await;
    assert!(fleet.ledger().finished.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_shard_that_has_expired_lets_its_children_go_ahead() {
    let mut fleet = Fleet::new(1);
    fleet.start(1);
    fleet.load(seconds(2)).await;
    fleet.catches_up().await;
    fleet.members.remove(0).stop().await.unwrap();
    fleet.split(0);
    sleep(seconds(25 * 3600)).await;
    fleet.backend().expire(STREAM).unwrap();
    fleet.write(20).await;
    fleet.start(1);
    fleet.catches_up().await;
    assert!(fleet.within(seconds(10), |fleet| fleet.leases().len() == 2).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn fan_out_outlives_renewals_silence_and_a_deregistered_consumer() {
    let mut fleet = Fleet::new(2);
    fleet.settings.fan_out = true;
    let pages = AtomicUsize::new(0);
    fleet.plan = Arc::new(move |call| match call {
        Operation::SubscriptionPage if pages.fetch_add(1, Ordering::Relaxed) == 20 => {
            Fault { before: seconds(3600), ..Fault::default() }
        }
        Operation::GetRecords => panic!("it polled"),
        _ => ordinary(),
    });
    fleet.start(1);
    for minute in 0..12 {
        fleet.load(seconds(1)).await;
        sleep(seconds(59)).await;
        if minute == 7 {
            fleet.backend().deregister_consumer(STREAM, "app").unwrap();
            fleet.split(0);
        }
    }
    fleet.catches_up().await;
    let ledger = fleet.ledger();
    assert_eq!((ledger.repeats(), ledger.finished.len()), (0, 1));
}
