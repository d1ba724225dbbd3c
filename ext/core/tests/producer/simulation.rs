//! Seeded schedules of faults and callers. Each record must end one way, once.
//!
//! `SCHEDULES=100000` runs more of them, and `SEED=n` only that one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use parking_lot::Mutex;
use telekinesis_core::error::code;
use telekinesis_core::faults::{Effect, Fault, Operation};
use telekinesis_core::producer::{
    Admission, CLOSED, Disposal, Failed, NoticeKind, Offer, Origin, Pass, Producer, Settings,
};
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep, timeout};

use crate::rig::{Rig, STREAM, data, error, number_of, put_as, settings, take_held};

const CALLERS: u64 = 3;

#[test]
fn each_record_is_confirmed_or_handed_back_once() {
    let variable = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let all = 0..variable("SCHEDULES").unwrap_or(2000);
    let outcomes: Vec<_> = variable("SEED").map_or(all, |seed| seed..seed + 1).map(run).collect();
    if outcomes.len() >= 1000 {
        let share = |test: fn(&Outcome) -> bool| outcomes.iter().filter(|it| test(it)).count();
        assert!(share(|it| it.handed_back == 0) > 100, "few schedules deliver everything");
        assert!(share(|it| it.handed_back > 0) > 100, "few schedules give up records");
        assert!(share(|it| !it.closed_in_time) > 100, "few schedules run out of time");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    (0..50).for_each(|seed| assert_eq!(run(seed), run(seed)));
}

#[derive(Debug, PartialEq)]
struct Outcome {
    requests: Vec<(Duration, Vec<u64>)>,
    handed_back: usize,
    closed_in_time: bool,
}

/// What the application knows.
#[derive(Default)]
struct Books {
    next_number: u64,
    /// Each accepted record's caller.
    accepted: BTreeMap<u64, u64>,
    /// Each handed-back record's error code.
    handed_back: BTreeMap<u64, String>,
}

struct World {
    seed: u64,
    rig: Rig,
    settings: Settings,
    producer: Producer,
    books: Mutex<Books>,
}

fn run(seed: u64) -> Outcome {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let ended = runtime.block_on(async { timeout(Duration::from_hours(24), simulate(seed)).await });
    ended.unwrap_or_else(|_| panic!("seed {seed} never ends"))
}

async fn simulate(seed: u64) -> Outcome {
    let (mut random, began) = (Rng::with_seed(seed), Instant::now());
    let settings = random_settings(&mut random);
    let mut rig = Rig::with_faults(random.usize(1..6), random_faults(random.fork()));
    rig.context.seed = seed;
    let producer = rig.producer(settings.clone());
    let world = Arc::new(World { seed, rig, settings, producer, books: Mutex::default() });

    let handler = tokio::spawn(world.clone().handle_failures(random.fork()));
    let operator = tokio::spawn(world.clone().disturb_stream(random.fork()));
    let callers = (1..=CALLERS).map(|caller| world.clone().call(caller, random.fork()));
    let mut callers = Box::pin(join_all(callers.map(tokio::spawn).collect::<Vec<_>>()));
    let close_after = Duration::from_millis(pick(&mut random, [300, 3000, 600_000, 600_000]));
    let finished = timeout(close_after, &mut callers).await;

    let patience = Duration::from_millis(pick(&mut random, [0, 200, 25_000, 3_600_000]));
    let closing_at = Instant::now();
    let closed_in_time = world.producer.close(patience).await;
    assert!(closing_at.elapsed() < patience + Duration::from_millis(2010), "seed {seed}");
    let callers = match finished {
        Ok(callers) => callers,
        Err(_) => callers.await,
    };
    callers.into_iter().for_each(Result::unwrap);
    handler.await.unwrap();
    operator.abort();
    world.hand_back(&take_held(&world.producer, 0));
    world.audit();

    let seen = world.rig.seen.lock();
    Outcome {
        requests: seen
            .requests
            .iter()
            .map(|sent| (sent.at - began, sent.numbers.clone()))
            .collect(),
        handed_back: world.books.lock().handed_back.len(),
        closed_in_time,
    }
}

fn pick<T, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    random.choice(choices).unwrap()
}

fn random_settings(random: &mut Rng) -> Settings {
    Settings {
        send_size: pick(random, [1, 7, 50, 500]),
        send_every: Duration::from_millis(pick(random, [0, 10, 100, 5000])),
        queue_size: pick(random, [3, 40, 100_000]),
        max_buffer_bytes: pick(random, [2000, 100_000, settings().max_buffer_bytes]),
        worker_count: pick(random, [1, 3, 8]),
        retries: pick(random, [Some(0), Some(2), Some(5), None, None]),
        retry_interval: Duration::from_millis(pick(random, [10, 1000])),
        ordered: random.bool(),
        aggregate: random.bool(),
        disposal: pick(random, [Disposal::Hold, Disposal::Handler, Disposal::HandlerWithRetries]),
    }
}

fn random_faults(mut random: Rng) -> impl FnMut(Operation) -> Fault {
    let (trouble, lasting) = (pick(&mut random, [0.0, 0.1, 0.4]), random.u8(..4) == 0);
    move |_| {
        let mut latency = || Duration::from_millis(random.u64(1..40));
        let mut fault = Fault { before: latency(), after: latency(), effect: Effect::None };
        if random.f64() >= trouble {
            return fault;
        }
        let (share, seed) = (random.f64(), random.u64(..));
        let some_entries = |code| Effect::FailEntries { share, error: error(code), seed };
        fault.effect = match random.u8(..if lasting { 12 } else { 9 }) {
            0 | 1 => some_entries(code::THROUGHPUT_EXCEEDED),
            2 => some_entries(code::INTERNAL_FAILURE),
            3 => {
                Effect::Fail(telekinesis_core::ServiceError { status: Some(503), ..error("Down") })
            }
            4 => Effect::Fail(error(code::NETWORK)),
            5 => Effect::Fail(error(code::EXPIRED_TOKEN)),
            6 => Effect::LoseReply(error(code::NETWORK)),
            7 => {
                fault.after = Duration::from_secs(30);
                Effect::LoseReply(error(code::TIMEOUT))
            }
            8 => Effect::Stale,
            9 => Effect::Fail(error(code::VALIDATION)),
            10 => Effect::Fail(error(code::ACCESS_DENIED)),
            _ => some_entries("KMSDisabledException"),
        };
        fault
    }
}

impl World {
    async fn call(self: Arc<Self>, caller: u64, mut random: Rng) {
        let keys = pick(&mut random, [1, 4, 1000]);
        for _ in 0..random.usize(..80) {
            match random.u8(..40) {
                0 => self.flush(caller, Duration::from_millis(random.u64(..60_000))).await,
                1..4 => sleep(Duration::from_millis(random.u64(..300))).await,
                _ => {
                    let key = format!("{caller}-{}", random.u32(..keys));
                    let size = pick(&mut random, [8, 8, 8, 100, 100, 100, 3000, 40_000]);
                    let number = self.take_number();
                    match put_as(&self.producer, caller, &key, &data(number, size)).await {
                        Admission::Accepted => {
                            _ = self.books.lock().accepted.insert(number, caller)
                        }
                        Admission::Closed => return,
                        _ => self.hand_back(&take_held(&self.producer, caller)),
                    }
                    self.check_bounds();
                }
            }
        }
    }

    async fn flush(&self, caller: u64, patience: Duration) {
        let before: Vec<_> = self.books.lock().accepted.keys().copied().collect();
        if timeout(patience, self.producer.flush()).await.is_ok() {
            self.hand_back(&take_held(&self.producer, caller));
            let (written, books) = (self.rig.numbers(), self.books.lock());
            let is_settled =
                |it| written.binary_search(it).is_ok() || books.handed_back.contains_key(it);
            assert!(before.iter().all(is_settled), "seed {}: a flush returned early", self.seed);
        }
    }

    /// A handler that is sometimes slow, sometimes raises, and sometimes puts its records again.
    async fn handle_failures(self: Arc<Self>, mut random: Rng) {
        while let Some(notice) = self.producer.next_notice().await {
            sleep(Duration::from_millis(pick(&mut random, [0, 0, 50, 3000]))).await;
            let taken = random.u8(..4) > 0;
            if taken && notice.kind != NoticeKind::Retrying {
                self.hand_back(&notice.records);
                if random.u8(..4) == 0 {
                    notice.records.iter().for_each(|_| self.put_again());
                }
            }
            self.producer.finish_notice(taken);
        }
    }

    fn put_again(&self) {
        let number = self.take_number();
        let offer = Offer { key: b"again", data: &data(number, 8), origin: Origin::default() };
        match self.producer.put(offer, Pass { overfill: true, ..Pass::default() }) {
            Admission::Accepted => _ = self.books.lock().accepted.insert(number, 0),
            refusal => assert_eq!(refusal, Admission::Closed),
        }
    }

    async fn disturb_stream(self: Arc<Self>, mut random: Rng) {
        let backend = &self.rig.backend;
        for _ in 0..random.usize(..6) {
            sleep(Duration::from_millis(random.u64(..1000))).await;
            let (shards, spell) =
                (self.rig.open_shards(), Duration::from_millis(random.u64(..4000)));
            let chosen = random.usize(..shards.len());
            match (random.u8(..6), &shards[chosen..]) {
                (0 | 1, [left, right, ..]) => _ = backend.merge_shards(STREAM, &left.id, &right.id),
                (2, _) => {
                    backend.throttle(STREAM, true).unwrap();
                    sleep(spell).await;
                    backend.throttle(STREAM, false).unwrap();
                }
                (3, _) => {
                    backend.outage(true);
                    sleep(spell).await;
                    backend.outage(false);
                }
                _ => _ = backend.split_shard(STREAM, &shards[chosen].id),
            }
        }
    }

    fn take_number(&self) -> u64 {
        let mut books = self.books.lock();
        books.next_number += 1;
        books.next_number
    }

    fn hand_back(&self, records: &[Failed]) {
        for failed in records {
            let (number, contents) = (number_of(failed), failed.record.contents());
            assert_eq!(contents.data, data(number, contents.data.len()), "seed {}", self.seed);
            let earlier = self.books.lock().handed_back.insert(number, failed.error.code.clone());
            assert_eq!(earlier, None, "seed {}: {number} was handed back twice", self.seed);
        }
    }

    fn check_bounds(&self) {
        let stats = self.producer.stats();
        let within = stats.buffered <= self.settings.queue_size
            && stats.buffered_bytes <= self.settings.max_buffer_bytes;
        assert!(within || stats.buffered == 1, "seed {}: {stats:?}", self.seed);
    }

    fn audit(&self) {
        let (seed, stats, settings) = (self.seed, self.producer.stats(), &self.settings);
        let (books, seen, written) = (self.books.lock(), self.rig.seen.lock(), self.rig.numbers());
        assert!(self.producer.is_finished(), "seed {seed}");
        assert_eq!((stats.buffered, stats.buffered_bytes), (0, 0), "seed {seed}");
        assert_eq!(stats.accepted, books.accepted.len() as u64, "seed {seed}");
        assert_eq!(stats.failed, books.handed_back.len() as u64, "seed {seed}");
        assert_eq!(stats.confirmed + stats.failed, stats.accepted, "seed {seed}");

        let acknowledged: BTreeSet<_> = seen.acknowledged.iter().collect();
        for number in books.accepted.keys() {
            let confirmed = acknowledged.contains(number) && written.binary_search(number).is_ok();
            match books.handed_back.get(number) {
                None => assert!(confirmed, "seed {seed}: {number} was lost"),
                // A reply can come just too late, or for an aggregate that had to be sent again.
                Some(code) if code == CLOSED || settings.aggregate => {}
                Some(_) => assert!(!confirmed, "seed {seed}: {number} ended both ways"),
            }
        }
        if !settings.aggregate {
            assert_eq!(acknowledged.len(), seen.acknowledged.len(), "seed {seed}: needless resend");
        }
        if settings.ordered {
            for (key, mut numbers) in self.rig.first_arrivals() {
                // A record that was given up may have landed all the same, at any time.
                numbers.retain(|number| !books.handed_back.contains_key(number));
                assert!(numbers.is_sorted(), "seed {seed}: {key} arrived as {numbers:?}");
            }
        }
        assert_eq!(seen.keys_in_two_requests, 0, "seed {seed}");
        assert!(seen.most_in_flight <= settings.worker_count, "seed {seed}");
        assert!(seen.requests.iter().all(|sent| sent.entries <= settings.send_size), "seed {seed}");
    }
}
