//! A stream, a lease table, and the workers that share them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use telekinesis_core::aggregation::pack;
use telekinesis_core::clock::{Clock, from_epoch_millis};
use telekinesis_core::consumer::{Environment, Error, InitialPosition, Settings, Stopped, Worker};
use telekinesis_core::events::Events;
use telekinesis_core::faults::{Fault, Faulty, Operation};
use telekinesis_core::lease::{Lease, Position, item};
use telekinesis_core::memory::Backend;
use telekinesis_core::{Entry, ShardId};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::application::{Application, Mishaps, Style};
use crate::ledger::{Ledger, Written};
use crate::wire::{Sabotage, Wire};

pub const STREAM: &str = "events";
pub const TABLE: &str = "app";
/// Of each request in each direction, unless a test has its own plan.
const LATENCY: Duration = Duration::from_millis(5);

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub struct World {
    pub backend: Backend,
    pub ledger: Mutex<Ledger>,
    pub dead_letters: Mutex<Vec<usize>>,
    pub sabotage: Option<Sabotage>,
    pub traces: bool,
    began: Instant,
}

impl World {
    pub fn note(&self, what: impl FnOnce() -> String) {
        if self.traces {
            self.ledger.lock().trace.push((self.began.elapsed(), what()));
        }
    }
}

pub type Plan = Arc<dyn Fn(Operation) -> Fault + Send + Sync>;

pub fn ordinary() -> Fault {
    Fault { before: LATENCY, after: LATENCY, ..Fault::default() }
}

/// Its fields apply to the workers started from then on.
pub struct Fleet {
    pub world: Arc<World>,
    pub settings: Settings,
    pub style: Style,
    pub mishaps: Mishaps,
    pub plan: Plan,
    pub detour: Arc<Mutex<dyn FnMut() -> Option<Duration> + Send>>,
    pub allows_stale_reads: bool,
    pub skew: (Duration, Duration),
    /// Whether the records written from now on must be delivered.
    pub owes_records: bool,
    pub record_bytes: usize,
    pub members: Vec<Member>,
    clock: Clock,
    random: fastrand::Rng,
    started: usize,
    last_of_key: BTreeMap<usize, usize>,
}

pub struct Member {
    pub worker: Worker,
    /// Dropping it is SIGKILL.
    pub run: AbortOnDropHandle<Result<Stopped, Error>>,
}

impl Member {
    pub async fn stop(self) -> Result<Stopped, Error> {
        self.worker.stop(None);
        self.run.await.unwrap()
    }

    pub fn shards(&self) -> usize {
        self.worker.stats().shards.len()
    }
}

impl Fleet {
    pub fn new(shards: usize) -> Self {
        Self::with(shards, 1, None, false)
    }

    pub fn with(shards: usize, seed: u64, sabotage: Option<Sabotage>, traces: bool) -> Self {
        let clock = Clock::starting_at(from_epoch_millis(1_800_000_000_000 + seed % 1000));
        let backend = Backend::new(clock);
        backend.create_stream(STREAM, shards).unwrap();
        let (ledger, dead_letters) = Default::default();
        let world =
            World { backend, ledger, dead_letters, sabotage, traces, began: Instant::now() };
        Self {
            world: Arc::new(world),
            settings: Settings {
                app: TABLE.into(),
                initial_position: InitialPosition::TrimHorizon,
                ..Settings::default()
            },
            style: Style::Prompt,
            mishaps: Arc::new(|_| (Duration::ZERO, Ok(()))),
            plan: Arc::new(|_| ordinary()),
            detour: Arc::new(Mutex::new(|| None)),
            allows_stale_reads: false,
            skew: Default::default(),
            owes_records: true,
            record_bytes: size_of::<usize>(),
            members: Vec::new(),
            clock,
            random: fastrand::Rng::with_seed(seed),
            started: 0,
            last_of_key: BTreeMap::new(),
        }
    }

    pub fn backend(&self) -> &Backend {
        &self.world.backend
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.world.ledger.lock()
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    pub fn start(&mut self, workers: usize) {
        for _ in 0..workers {
            self.started += 1;
            let worker_id = format!("worker-{}", self.started);
            let application = Application {
                world: self.world.clone(),
                worker: worker_id.clone(),
                style: self.style,
                mishaps: self.mishaps.clone(),
            };
            let environment = self.environment(&worker_id);
            let settings = Settings { worker_id, ..self.settings.clone() };
            let worker = Worker::new(settings, environment, Arc::new(application));
            let running = worker.clone();
            let run = AbortOnDropHandle::new(tokio::spawn(async move { running.run().await }));
            self.members.push(Member { worker, run });
        }
    }

    fn environment(&mut self, worker: &str) -> Environment {
        let wire = Wire {
            world: self.world.clone(),
            store: self.backend().lease_store(TABLE),
            worker: worker.into(),
            failover: self.settings.failover,
            detour: self.detour.clone(),
        };
        let (ahead, behind) = self.skew;
        Environment {
            service: self.faulty(self.backend().stream_service(STREAM)),
            store: self.faulty(Arc::new(wire)),
            events: Events::default(),
            clock: Clock::starting_at(self.now() + ahead - behind),
            seed: self.random.u64(..),
        }
    }

    fn faulty<T: ?Sized>(&self, inner: Arc<T>) -> Arc<Faulty<T>> {
        let plan = self.plan.clone();
        let faulty = Faulty::new(inner, move |operation| plan(operation));
        Arc::new(if self.allows_stale_reads { faulty } else { faulty.never_stale() })
    }

    /// With keys drawn from a small set, so that each key has a history.
    pub async fn write(&mut self, records: usize) {
        for _ in 0..records {
            self.write_aggregate(1).await;
        }
    }

    pub async fn write_aggregate(&mut self, members: usize) {
        let key = self.random.usize(..200);
        let first = self.ledger().records.len();
        let entry = |serial: usize| {
            let mut data = serial.to_be_bytes().to_vec();
            data.resize(self.record_bytes, 0);
            Entry {
                partition_key: key.to_string().into(),
                data: data.into(),
                explicit_hash_key: None,
            }
        };
        let entries: Vec<_> = (first..first + members).map(entry).collect();
        let data = if members == 1 { entries[0].data.clone() } else { pack(&entries) };
        let service = self.backend().stream_service(STREAM);
        let placed = service.put_record(&Entry { data, ..entries[0].clone() }).await.unwrap();

        for member in 0..members {
            let sequence_number = placed.sequence_number.clone();
            self.world.ledger.lock().records.push(Written {
                shard: placed.shard_id.clone(),
                position: Position { sequence_number, sub_sequence_number: member as u64 },
                previous_of_key: self.last_of_key.insert(key, first + member),
                is_owed: self.owes_records,
                deliveries: 0,
                is_committed: false,
            });
        }
    }

    /// Keeps writing for this long.
    pub async fn load(&mut self, time: Duration) {
        let began = Instant::now();
        while began.elapsed() < time {
            self.write(10).await;
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Neighbours side by side.
    pub fn open_shards(&self) -> Vec<ShardId> {
        let mut shards = self.backend().shards(STREAM).unwrap();
        shards.sort_by_key(|shard| *shard.hash_range.start());
        shards.into_iter().filter(|shard| shard.open).map(|shard| shard.id).collect()
    }

    pub fn split(&self, index: usize) {
        self.backend().split_shard(STREAM, &self.open_shards()[index]).unwrap();
    }

    pub fn merge(&self, index: usize) {
        let open = self.open_shards();
        self.backend().merge_shards(STREAM, &open[index], &open[index + 1]).unwrap();
    }

    pub fn leases(&self) -> Vec<Lease> {
        self.backend().items(TABLE).iter().filter_map(|item| item::decode(item).unwrap()).collect()
    }

    pub fn loads(&self) -> Vec<usize> {
        self.members.iter().map(Member::shards).collect()
    }

    /// Whether every open shard is held, and no worker has two more than another.
    pub fn is_even(&self) -> bool {
        let loads = self.loads();
        let (least, most) = (loads.iter().min().unwrap(), loads.iter().max().unwrap());
        most - least <= 1 && loads.iter().sum::<usize>() == self.open_shards().len()
    }

    /// How long the condition took to come true, or None if it did not within the limit.
    pub async fn within(&self, limit: Duration, holds: impl Fn(&Self) -> bool) -> Option<Duration> {
        let began = Instant::now();
        while !holds(self) {
            if began.elapsed() > limit {
                return None;
            }
            sleep((limit / 200).min(seconds(1) / 2)).await;
        }
        Some(began.elapsed())
    }

    pub async fn evens_out(&self) -> Duration {
        let took = self.within(seconds(30), Self::is_even).await;
        took.unwrap_or_else(|| panic!("still uneven: {:?}", self.loads()))
    }

    /// Waits for every record to be committed, and checks the invariants.
    pub async fn catches_up(&self) -> Duration {
        let took = self.within(seconds(40), |fleet| fleet.ledger().missing() == 0).await;
        assert_eq!(self.ledger().violations, [""; 0]);
        took.unwrap_or_else(|| panic!("{} records are missing", self.ledger().missing()))
    }
}
