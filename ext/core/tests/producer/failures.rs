//! Giving up, and handing back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use telekinesis_core::error::code;
use telekinesis_core::events::{Event, Events, Listener};
use telekinesis_core::faults::Effect;
use telekinesis_core::producer::{Admission, Failed, INTERNAL_ERROR, Settings, SyncProducer};
use tokio::time::{sleep, timeout};

use crate::rig::{
    MIB, Rig, STREAM, data, error, number_of, put, put_as, put_many, settings, slow, take_held,
    up_to,
};

fn numbers(failures: &[Failed]) -> Vec<u64> {
    failures.iter().map(number_of).collect()
}

#[tokio::test(start_paused = true)]
async fn a_refused_record_takes_no_neighbour_with_it() {
    let rig = Rig::new(1);
    rig.backend.set_max_record_bytes(STREAM, 1000).unwrap();
    let producer = rig.producer(settings());
    let (long_key, refused) = ("k".repeat(257), [7, 8, 200, 300, 400]);
    for number in 0..500 {
        let (key, size) = match number {
            7 | 8 => ("key", 2000),
            200 => ("key", 2 * MIB),
            300 => ("", 8),
            400 => (long_key.as_str(), 8),
            _ => ("key", 8),
        };
        put(&producer, key, number, size).await;
    }
    producer.flush().await;

    let mut held = numbers(&take_held(&producer, 1));
    held.sort_unstable();
    assert_eq!(held, refused);
    let others: Vec<_> = (0..500).filter(|number| !refused.contains(number)).collect();
    assert_eq!(rig.first_arrivals()["key"], others);
    assert!(rig.request_sizes().len() < 30);
}

#[tokio::test(start_paused = true)]
async fn an_outage_gets_few_requests_and_loses_nothing() {
    let rig = Rig::new(2);
    rig.backend.outage(true);
    let producer = rig.producer(settings());
    put_many(&producer, 0..50_000, u64::MAX).await;
    sleep(Duration::from_secs(60)).await;
    assert!(rig.request_sizes().len() <= 8 * 2 * 60);

    rig.backend.outage(false);
    timeout(Duration::from_secs(2), producer.flush()).await.unwrap();
    assert_eq!(rig.numbers(), up_to(50_000));
}

#[tokio::test(start_paused = true)]
async fn held_records_keep_their_room_and_each_caller_is_told_once() {
    let rig = Rig::with_faults(1, |_| slow(Effect::Fail(error(code::ACCESS_DENIED))));
    let producer = rig.producer(Settings { queue_size: 2, ..settings() });
    let put = async |caller| put_as(&producer, caller, "key", &data(caller, 8)).await;
    assert_eq!([put(1).await, put(2).await], [Admission::Accepted; 2]);
    assert_eq!(put(3).await, Admission::FullOfFailures);

    drop(producer.hand_over(1));
    assert_eq!(numbers(&take_held(&producer, 1)), [1, 2], "an unfinished handover is undone");
    assert!(producer.hand_over(1).is_none() && producer.hand_over(3).is_none());
    let news = producer.hand_over(2).unwrap();
    assert_eq!((news.records.len(), news.handed_to_others()), (0, 1));
    news.complete();
    assert!(producer.hand_over(2).is_none());
    assert_eq!(put(3).await, Admission::Accepted);
}

struct PanicsOnce(AtomicBool);

impl Listener for PanicsOnce {
    fn is_listening(&self) -> bool {
        true
    }

    fn hear(&self, _: Event) {
        assert!(self.0.swap(true, Ordering::Relaxed), "the test's own panic");
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_driver_hands_everything_back_and_the_producer_goes_on() {
    let mut rig = Rig::new(1);
    rig.context.events = Events::to(Arc::new(PanicsOnce(AtomicBool::new(false))));
    rig.backend.throttle(STREAM, true).unwrap();
    let producer = rig.producer(settings());
    put_many(&producer, 0..1000, 100).await;
    timeout(Duration::from_secs(1), producer.flush()).await.unwrap();

    let held = take_held(&producer, 1);
    assert_eq!((numbers(&held), held[0].error.code.as_str()), (up_to(1000), INTERNAL_ERROR));
    assert_eq!(producer.stats().buffered, 0);
    rig.backend.throttle(STREAM, false).unwrap();
    put_many(&producer, 0..10, 100).await;
    assert!(producer.close(Duration::from_secs(1)).await);
    assert_eq!(rig.numbers(), up_to(10));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_request_hands_its_records_back() {
    let rig = Rig::with_faults(1, |_| panic!("the test's own panic"));
    let producer = rig.producer(settings());
    put_many(&producer, 0..10, 100).await;
    producer.flush().await;
    assert_eq!(numbers(&take_held(&producer, 1)), up_to(10));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_producer_still_sends_but_a_dropped_job_does_not() {
    let rig = Rig::new(1);
    put_many(&rig.producer(settings()), 0..10, 100).await;
    let sync = SyncProducer::new(settings(), rig.context.clone());
    put_many(sync.begin_job().producer(), 10..20, 100).await;
    sleep(Duration::from_secs(5)).await;
    assert_eq!(rig.numbers(), up_to(10));
}

#[tokio::test(start_paused = true)]
async fn a_job_stops_at_a_failed_request_and_names_all_that_is_unconfirmed() {
    let mut calls = 0..;
    let rig = Rig::with_faults(1, move |_| match calls.next() {
        Some(11) => slow(Effect::Fail(error(code::ACCESS_DENIED))),
        _ => slow(Effect::None),
    });
    let producer = SyncProducer::new(settings(), rig.context.clone());
    let earlier = producer.begin_job();
    put(earlier.producer(), "key", 50_000, 8).await;
    assert!(earlier.finish().await.records.is_empty());

    let job = producer.begin_job();
    put_many(job.producer(), 0..50_000, u64::MAX).await;
    let failures = job.finish().await;
    assert!(failures.request.unwrap().is(code::ACCESS_DENIED));
    assert!(rig.request_sizes().len() < 30);
    let mut all: Vec<_> =
        failures.records.iter().map(|(place, _)| *place).chain(rig.numbers()).collect();
    all.sort_unstable();
    assert_eq!(all, up_to(50_001));
}
