//! When requests go, what they hold, and in which order.

use std::time::Duration;

use telekinesis_core::error::code;
use telekinesis_core::faults::{Effect, Fault};
use telekinesis_core::producer::{Admission, Offer, Origin, Pass, Settings};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::{LATENCY, MIB, Rig, STREAM, data, error, put, put_many, settings, slow, up_to};
use crate::spy::number_in;

#[tokio::test(start_paused = true)]
async fn a_full_request_goes_at_once_and_the_rest_when_it_has_waited() {
    let (rig, began) = (Rig::new(1), Instant::now());
    let producer = rig.producer(Settings { send_size: 10, ..settings() });
    put_many(&producer, 0..25, 1000).await;
    sleep(Duration::from_secs(1)).await;

    let seen = rig.seen.lock();
    let sent: Vec<_> =
        seen.requests.iter().map(|it| ((it.at - began).as_millis(), it.entries)).collect();
    assert_eq!(sent, [(0, 10), (0, 10), (100, 5)]);
}

#[tokio::test(start_paused = true)]
async fn a_trickle_shares_requests_and_no_record_waits_too_long() {
    let (rig, began) = (Rig::new(1), Instant::now());
    let producer = rig.producer(settings());
    for number in 0..1000 {
        put_many(&producer, number..number + 1, 1000).await;
        sleep(Duration::from_millis(3)).await;
    }
    sleep(Duration::from_secs(1)).await;

    assert_eq!(rig.numbers(), up_to(1000));
    let seen = rig.seen.lock();
    assert!(seen.requests.len() <= 30);
    assert!(
        seen.requests
            .iter()
            .all(|it| (it.at - began).as_millis() as u64 <= it.numbers[0] * 3 + 100)
    );
}

#[tokio::test(start_paused = true)]
async fn neither_a_flush_nor_a_full_buffer_waits_for_company() {
    let (rig, began) = (Rig::new(1), Instant::now());
    let hour = Duration::from_hours(1);
    let producer = rig.producer(Settings { send_every: hour, queue_size: 4, ..settings() });
    put_many(&producer, 0..6, 1).await;
    producer.flush().await;
    assert_eq!((rig.request_sizes(), began.elapsed()), (vec![4, 2], 2 * LATENCY));
}

#[tokio::test(start_paused = true)]
async fn requests_overlap_and_are_full_for_many_keys_or_few() {
    for keys in [8, 100, 40_000] {
        let (rig, began) = (Rig::new(4), Instant::now());
        let producer = rig.producer(settings());
        put_many(&producer, 0..40_000, keys).await;
        producer.flush().await;

        assert_eq!(rig.numbers(), up_to(40_000));
        assert!(rig.first_arrivals().values().all(|numbers| numbers.is_sorted()));
        assert!(began.elapsed() <= 11 * LATENCY, "{keys} keys took {:?}", began.elapsed());
        assert!(rig.request_sizes().len() <= 88, "{keys} keys: {:?}", rig.request_sizes());
        let seen = rig.seen.lock();
        assert_eq!((seen.most_in_flight, seen.keys_in_two_requests), (8, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_hangs_holds_up_only_its_own_keys() {
    let mut delays = [Duration::from_secs(30)].into_iter();
    let rig = Rig::with_faults(2, move |_| Fault {
        before: delays.next().unwrap_or(LATENCY),
        ..Fault::default()
    });
    let producer = rig.producer(settings());
    put(&producer, "stuck", 0, 8).await;
    sleep(Duration::from_secs(1)).await;
    put(&producer, "stuck", 1, 8).await;
    put(&producer, "free", 2, 8).await;
    sleep(Duration::from_secs(1)).await;
    assert_eq!(rig.numbers(), [2]);
    producer.flush().await;
    assert_eq!(rig.first_arrivals()["stuck"], [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn ordered_keys_arrive_in_order_in_large_requests_with_30_percent_failing() {
    for (failure, aggregate) in [
        (code::INTERNAL_FAILURE, false),
        (code::THROUGHPUT_EXCEEDED, false),
        (code::INTERNAL_FAILURE, true),
    ] {
        let mut seeds = 0..;
        let rig = Rig::with_faults(4, move |_| {
            slow(Effect::FailEntries {
                share: 0.3,
                error: error(failure),
                seed: seeds.next().unwrap(),
            })
        });
        let producer = rig.producer(Settings { ordered: true, aggregate, ..settings() });
        put_many(&producer, 0..20_000, 1000).await;
        producer.flush().await;

        assert_eq!(rig.numbers(), up_to(20_000));
        assert!(rig.first_arrivals().values().all(|numbers| numbers.is_sorted()));
        let requests = rig.request_sizes().len();
        assert!(requests < 1000, "{requests} requests with {failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn requests_keep_to_the_byte_limit_and_a_large_record_goes_alone() {
    let rig = Rig::new(1);
    rig.backend.set_max_record_bytes(STREAM, 10 * MIB).unwrap();
    let producer =
        rig.producer(Settings { worker_count: 1, max_buffer_bytes: 1 << 30, ..settings() });
    let key = "🦀".repeat(256);
    let sizes = [MIB, MIB, MIB, MIB, MIB, MIB + 1, 2000, 10 * MIB, 2000];
    for (number, size) in (0..).zip(sizes) {
        put(&producer, &key, number, size - key.len()).await;
    }
    producer.flush().await;

    assert_eq!(rig.first_arrivals()[&key], up_to(9));
    let bytes: Vec<_> = rig.seen.lock().requests.iter().map(|sent| sent.bytes).collect();
    assert_eq!(bytes, [4 * MIB, MIB, MIB + 1, 2000, 10 * MIB, 2000]);
}

#[tokio::test(start_paused = true)]
async fn the_buffer_counts_key_and_value_bytes_exactly() {
    let producer = Rig::new(1).producer(Settings { max_buffer_bytes: 100, ..settings() });
    let put = |size| {
        let offer = Offer { key: "é".as_bytes(), data: &data(0, size), origin: Origin::default() };
        producer.put(offer, Pass::default())
    };
    assert_eq!(
        [put(48), put(49), put(48)],
        [Admission::Accepted, Admission::Full, Admission::Accepted]
    );
    producer.flush().await;
    assert_eq!([put(500), put(8)], [Admission::Accepted, Admission::Full]);
}

#[tokio::test(start_paused = true)]
async fn small_records_do_not_starve_a_large_one() {
    let rig = Rig::new(1);
    let producer =
        rig.producer(Settings { max_buffer_bytes: 100_000, send_size: 50, ..settings() });
    tokio::select! {
        biased;
        () = put_many(&producer, 1..u64::MAX, 1000) => unreachable!(),
        queued = timeout(Duration::from_secs(1), put(&producer, "large", 0, 90_000)) => queued.unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn records_that_are_moved_to_free_memory_keep_their_bytes() {
    let mut delays = [Duration::from_hours(1)].into_iter();
    let rig = Rig::with_faults(1, move |_| Fault {
        before: delays.next().unwrap_or(LATENCY),
        ..Fault::default()
    });
    let producer = rig.producer(Settings { max_buffer_bytes: MIB, ..settings() });
    put(&producer, "stuck", 0, 1000).await;
    sleep(Duration::from_secs(1)).await;
    for number in 1..20_000 {
        put(&producer, if number % 100 == 0 { "stuck" } else { "free" }, number, 1000).await;
    }
    producer.flush().await;

    assert_eq!(rig.numbers(), up_to(20_000));
    assert!(rig.readable().iter().all(|it| it.data == data(number_in(&it.data), 1000)));
}
