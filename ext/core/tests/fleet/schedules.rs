//! Seeded schedules of every fault at once. `SEED=7` runs one; `SCHEDULES=20000` runs more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use telekinesis_core::ServiceError;
use telekinesis_core::consumer::{Crash, InitialPosition};
use telekinesis_core::error::code;
use telekinesis_core::faults::{Effect, Fault, Operation};
use tokio::time::{Instant, sleep};

use crate::application::Style;
use crate::fleet::{Fleet, STREAM, seconds};
use crate::wire::Sabotage;

const STEPS: usize = 80;

#[test]
fn the_invariants_hold_in_every_schedule() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let seeds =
        setting("SEED").map_or(0..setting("SCHEDULES").unwrap_or(500), |seed| seed..seed + 1);
    let failures: Vec<_> = thread::scope(|scope| {
        let half = |parity| {
            let seeds = seeds.clone().filter(move |seed| seed % 2 == parity);
            scope.spawn(move || {
                seeds.filter_map(|seed| failure(seed, None)).take(3).collect::<Vec<_>>()
            })
        };
        [half(0), half(1)].into_iter().flat_map(|half| half.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..5 {
        let (first, second) = (run(seed, None, true).1, run(seed, None, true).1);
        assert!(first.len() > 50 && first == second, "SEED={seed} ran in two ways");
    }
}

#[test]
fn broken_fencing_is_caught() {
    assert_caught(Sabotage::Fencing, "fence:");
}

#[test]
fn a_broken_parent_rule_is_caught() {
    assert_caught(Sabotage::ParentRule, "order:");
}

fn assert_caught(sabotage: Sabotage, invariant: &str) {
    let caught =
        |seed| run(seed, Some(sabotage), false).0.iter().any(|it| it.starts_with(invariant));
    assert!((0..20).any(caught), "no schedule noticed {sabotage:?}");
}

fn failure(seed: u64, sabotage: Option<Sabotage>) -> Option<String> {
    let outcome = std::panic::catch_unwind(|| run(seed, sabotage, false).0.into_iter().next());
    let violation = outcome.unwrap_or_else(|_| Some("panicked".into()))?;
    Some(format!("SEED={seed}: {violation}"))
}

/// The violations, and the trace.
fn run(
    seed: u64,
    sabotage: Option<Sabotage>,
    traces: bool,
) -> (Vec<String>, Vec<(Duration, String)>) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(async {
        let mut schedule = Schedule::new(seed, sabotage, traces).await;
        for _ in 0..STEPS {
            schedule.step().await;
        }
        schedule.heal().await;
        let ledger = schedule.fleet.ledger();
        (ledger.violations.clone(), ledger.trace.clone())
    })
}

/// The chances that a schedule's workers run, which all end when it heals.
struct Weather {
    random: Mutex<fastrand::Rng>,
    /// The chance of each kind of fault in a call.
    trouble: f64,
    is_healed: AtomicBool,
}

impl Weather {
    fn strikes(&self, share: f64) -> bool {
        !self.is_healed.load(Ordering::Relaxed) && self.random.lock().f64() < self.trouble * share
    }

    fn time(&self, most_millis: u64) -> Duration {
        Duration::from_millis(self.random.lock().u64(..=most_millis))
    }

    /// Now and then longer than the failover time.
    fn delay(&self) -> Duration {
        self.time(if self.strikes(0.2) { 25_000 } else { 30 })
    }

    fn fault(&self) -> Fault {
        let error = |code| ServiceError::new(code, "Injected.");
        let effects = [
            Effect::Fail(error(code::THROUGHPUT_EXCEEDED)),
            Effect::Fail(error(code::NETWORK)),
            Effect::LoseReply(error(code::TIMEOUT)),
            Effect::Stale,
            Effect::Stale,
        ];
        let effect = effects.into_iter().find(|_| self.strikes(1.0)).unwrap_or_default();
        Fault { before: self.delay(), after: self.delay(), effect }
    }
}

/// Until when one worker cannot reach the stream, and the table.
type Partition = Arc<Mutex<[Instant; 2]>>;

struct Schedule {
    fleet: Fleet,
    weather: Arc<Weather>,
    partitions: Vec<Partition>,
    random: fastrand::Rng,
}

impl Schedule {
    async fn new(seed: u64, sabotage: Option<Sabotage>, traces: bool) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let trouble = random.choice([0.0, 0.01, 0.04, 0.1]).unwrap();
        let weather =
            Arc::new(Weather { random: random.fork().into(), trouble, is_healed: false.into() });

        let mut fleet = Fleet::with(random.usize(1..=4), random.u64(..), sabotage, traces);
        fleet.allows_stale_reads = true;
        fleet.style = random
            .choice([Style::Prompt, Style::Passive, Style::Buffering, Style::TimerOnly])
            .unwrap();
        fleet.settings.auto_checkpoint = fleet.style == Style::Passive;
        fleet.settings.fan_out = random.u8(..4) == 0;
        fleet.settings.clean_up_leases = random.u8(..4) != 0;
        fleet.settings.max_records = random.choice([3, 20, 10_000]).unwrap();
        fleet.settings.concurrency = random.choice([2, 64]).unwrap();
        fleet.settings.max_prefetch_bytes = random.choice([1 << 12, 64 << 20]).unwrap();
        let (for_calls, for_writes) = (weather.clone(), weather.clone());
        fleet.mishaps = Arc::new(move |_| {
            let crashes = for_calls.strikes(1.0);
            (for_calls.delay(), if crashes { Err(Crash("Injected.".into())) } else { Ok(()) })
        });
        fleet.detour =
            Arc::new(Mutex::new(move || for_writes.strikes(0.5).then(|| for_writes.time(60_000))));

        let mut schedule = Self { fleet, weather, partitions: Vec::new(), random };
        schedule.begin().await;
        schedule
    }

    /// The stream has a history before the application starts.
    async fn begin(&mut self) {
        if self.random.bool() {
            self.fleet.settings.initial_position = InitialPosition::Latest;
            self.fleet.owes_records = false;
        }
        for _ in 0..self.random.usize(..3) {
            self.fleet.write(10).await;
            self.reshard();
            sleep(seconds(2)).await;
        }
        for _ in 0..self.random.usize(1..=3) {
            self.start();
        }
        // Of several workers that start together, the one that writes first has the say on LATEST.
        self.fleet.within(seconds(600), |fleet| !fleet.leases().is_empty()).await.unwrap();
        sleep(seconds(2)).await;
        self.fleet.owes_records = true;
    }

    async fn step(&mut self) {
        let members = self.fleet.members.len();
        let victim = self.random.usize(..members.max(1));
        match self.random.u8(..40) {
            0..4 => self.reshard(),
            4..9 if members < 5 => self.start(),
            9..11 if members > 0 => drop(tokio::spawn(self.fleet.members.remove(victim).stop())),
            11..13 if members > 0 => drop(self.fleet.members.remove(victim)),
            13..17 => {
                let partition = self.random.choice(&self.partitions).unwrap();
                partition.lock()[self.random.usize(..2)] =
                    Instant::now() + self.weather.time(30_000);
            }
            17..22 => self.fleet.write_aggregate(self.random.usize(2..8)).await,
            _ => self.fleet.write(self.random.usize(..12)).await,
        }
        sleep(self.weather.time(3000)).await;
    }

    fn reshard(&mut self) {
        let open = self.fleet.open_shards().len();
        match open > 1 && (open > 6 || self.random.bool()) {
            true => self.fleet.merge(self.random.usize(..open - 1)),
            false => self.fleet.split(self.random.usize(..open)),
        }
    }

    fn start(&mut self) {
        let (weather, partition) =
            (self.weather.clone(), Arc::new(Mutex::new([Instant::now(); 2])));
        self.partitions.push(partition.clone());
        self.fleet.plan = Arc::new(move |operation| {
            let to_table = operation >= Operation::CreateTable;
            match Instant::now() < partition.lock()[usize::from(to_table)] {
                true => Effect::Fail(ServiceError::new(code::NETWORK, "Partitioned.")).into(),
                false => weather.fault(),
            }
        });
        let mut skew = || seconds(self.random.choice([0, 0, 3, 3600]).unwrap());
        self.fleet.skew = (skew(), skew());
        self.fleet.start(1);
    }

    /// With the faults over, every record must arrive and every closed shard must be finished.
    async fn heal(&mut self) {
        self.weather.is_healed.store(true, Ordering::Relaxed);
        self.start();
        let shards = self.fleet.backend().shards(STREAM).unwrap();
        let closed = shards.iter().filter(|shard| !shard.open).count();
        let is_done = |fleet: &Fleet| {
            let ledger = fleet.ledger();
            ledger.missing() == 0 && ledger.finished.len() == closed
        };
        let done = self.fleet.within(seconds(400), is_done).await;
        let even = self.fleet.within(seconds(100), Fleet::is_even).await;

        let (loads, gave_up) =
            (self.fleet.loads(), self.fleet.members.iter().any(|it| it.run.is_finished()));
        let mut ledger = self.fleet.ledger();
        let (missing, finished) = (ledger.missing(), ledger.finished.len());
        ledger.check(!gave_up, || "liveness: a worker gave up".into());
        ledger.check(done.is_some(), || {
            format!("liveness: {missing} missing, {finished} of {closed} finished")
        });
        ledger.check(even.is_some(), || format!("balance: {loads:?}"));
    }
}
