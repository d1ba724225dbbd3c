//! A stream, a faulty way to it, and numbered records.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use telekinesis_core::clock::Clock;
use telekinesis_core::events::Events;
use telekinesis_core::faults::{Effect, Fault, Faulty, Operation};
use telekinesis_core::memory::Backend;
use telekinesis_core::producer::{
    Admission, Context, Disposal, Failed, Offer, Origin, Pass, Producer, Settings,
};
use telekinesis_core::shard::hash_key;
use telekinesis_core::{Record, ServiceError};

use crate::spy::{Seen, Spy, key_of, number_in, unpacked};

pub const STREAM: &str = "events";
pub const MIB: usize = 1 << 20;
pub const LATENCY: Duration = Duration::from_millis(20);

pub fn settings() -> Settings {
    Settings {
        send_size: 500,
        send_every: Duration::from_millis(100),
        queue_size: 100_000,
        max_buffer_bytes: 32 * MIB,
        worker_count: 8,
        retries: None,
        retry_interval: Duration::from_secs(1),
        ordered: false,
        aggregate: false,
        disposal: Disposal::Hold,
    }
}

pub fn error(code: &str) -> ServiceError {
    ServiceError::new(code, "made by the test")
}

/// The effect, after the usual latency.
pub fn slow(effect: Effect) -> Fault {
    Fault { before: LATENCY / 2, after: LATENCY / 2, effect }
}

pub struct Rig {
    pub backend: Backend,
    pub seen: Arc<Mutex<Seen>>,
    pub context: Context,
}

impl Rig {
    pub fn new(shards: usize) -> Self {
        Self::with_faults(shards, |_| slow(Effect::None))
    }

    pub fn with_faults(
        shards: usize,
        plan: impl FnMut(Operation) -> Fault + Send + 'static,
    ) -> Self {
        let backend = Backend::new(Clock::starting_at(UNIX_EPOCH + Duration::from_hours(500_000)));
        backend.create_stream(STREAM, shards).unwrap();
        let plan = Mutex::new(plan);
        let faulty = Faulty::new(backend.stream_service(STREAM), move |call| plan.lock()(call));
        let seen = Arc::<Mutex<Seen>>::default();
        let service = Arc::new(Spy { inner: Arc::new(faulty), seen: seen.clone() });
        Self { backend, seen, context: Context { service, events: Events::default(), seed: 1 } }
    }

    pub fn producer(&self, settings: Settings) -> Producer {
        Producer::start(settings, self.context.clone())
    }

    /// What a Java reader gets: it drops an aggregate that has a member outside the shard.
    pub fn readable(&self) -> Vec<Record> {
        let shards = self.backend.shards(STREAM).unwrap();
        let ranges: BTreeMap<_, _> = shards.into_iter().map(|it| (it.id, it.hash_range)).collect();
        let read = |(shard, record)| {
            let members = unpacked(record);
            let belongs = |member: &Record| {
                member.member_index.is_none() || ranges[&shard].contains(&hash_key(key_of(member)))
            };
            members.iter().all(belongs).then_some(members)
        };
        self.backend.records(STREAM).unwrap().into_iter().filter_map(read).flatten().collect()
    }

    /// Sorted, with any duplicates.
    pub fn numbers(&self) -> Vec<u64> {
        let mut numbers: Vec<_> = self.readable().iter().map(|it| number_in(&it.data)).collect();
        numbers.sort_unstable();
        numbers
    }

    /// For each key, its numbers in the order of their first arrival.
    pub fn first_arrivals(&self) -> BTreeMap<String, Vec<u64>> {
        let (mut arrived, mut by_key) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
        for record in self.readable().iter().filter(|it| arrived.insert(number_in(&it.data))) {
            by_key.entry(key_of(record)).or_default().push(number_in(&record.data));
        }
        by_key
    }

    pub fn open_shards(&self) -> Vec<telekinesis_core::Shard> {
        let mut shards = self.backend.shards(STREAM).unwrap();
        shards.retain(|shard| shard.open);
        shards.sort_by_key(|shard| *shard.hash_range.start());
        shards
    }

    pub fn request_sizes(&self) -> Vec<usize> {
        self.seen.lock().requests.iter().map(|sent| sent.entries).collect()
    }
}

pub fn data(number: u64, size: usize) -> Vec<u8> {
    let mut data = vec![number as u8; size.max(8)];
    data[..8].copy_from_slice(&number.to_be_bytes());
    data
}

/// Waits for room, as a Ruby thread does.
pub async fn put_as(producer: &Producer, caller: u64, key: &str, data: &[u8]) -> Admission {
    let offer = Offer { key: key.as_bytes(), data, origin: Origin { caller, tag: 0 } };
    loop {
        match producer.put(offer, Pass::default()) {
            Admission::Full => producer.room(offer.size(), Pass::default()).await,
            answer => return answer,
        }
    }
}

pub async fn put(producer: &Producer, key: &str, number: u64, size: usize) {
    assert_eq!(put_as(producer, 1, key, &data(number, size)).await, Admission::Accepted);
}

/// Records of 100 bytes, with the keys taking turns.
pub async fn put_many(producer: &Producer, numbers: Range<u64>, keys: u64) {
    for number in numbers {
        put(producer, &format!("key-{}", number % keys), number, 100).await;
    }
}

pub fn number_of(failed: &Failed) -> u64 {
    number_in(failed.record.contents().data)
}

/// The held records, which leave the buffer.
pub fn take_held(producer: &Producer, caller: u64) -> Vec<Failed> {
    producer.hand_over(caller).map_or_else(Vec::new, |held| {
        let records = held.records.clone();
        held.complete();
        records
    })
}

pub fn up_to(count: u64) -> Vec<u64> {
    (0..count).collect()
}
