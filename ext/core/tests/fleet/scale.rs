//! Large fleets, and what an idle one costs in DynamoDB requests.

use std::time::Duration;

use tokio::time::sleep;

use crate::fleet::{Fleet, seconds};

/// For each hour.
#[derive(Debug)]
struct Cost {
    writes: usize,
    scans: usize,
    gets: usize,
    read_units: usize,
}

/// Starts the whole fleet at once, and measures it once it has settled.
async fn settle(shards: usize, workers: usize, watch: Duration) -> Cost {
    let mut fleet = Fleet::new(shards);
    // Reading is not what is measured, and would take most of the time.
    fleet.settings.idle = seconds(120);
    fleet.start(workers);
    let took = fleet.within(seconds(600), Fleet::is_even).await;
    let took = took.unwrap_or_else(|| panic!("still uneven: {:?}", fleet.loads()));
    sleep(seconds(45)).await;

    let takes = fleet.ledger().takes;
    fleet.ledger().requests.clear();
    fleet.ledger().scanned_items = 0;
    sleep(watch).await;
    let ledger = fleet.ledger();
    assert_eq!((ledger.takes, &ledger.violations), (takes, &Vec::new()));

    let hourly = |count: usize| count * 3600 / watch.as_secs() as usize;
    let requests = |kind| hourly(ledger.requests.get(kind).copied().unwrap_or(0));
    let (writes, scans, gets) = (requests("write"), requests("scan"), requests("get"));
    // Eight leases fit in the 4 KB of one read unit.
    let read_units = gets + scans * (hourly(ledger.scanned_items) / scans).div_ceil(8);
    let cost = Cost { writes, scans, gets, read_units };
    println!(
        "{shards} shards, {workers} workers: even after {took:.0?} and {takes} takes; {cost:?}"
    );
    cost
}

/// A write unit has the price of five read units.
fn assert_within_budget(shards: usize, workers: usize, cost: &Cost) {
    assert!(cost.writes <= shards * 1100, "{cost:?}");
    assert!(cost.scans <= workers * 4100 && cost.gets <= workers * 100, "{cost:?}");
    assert!(cost.read_units <= cost.writes * 5, "{cost:?}");
}

#[tokio::test(start_paused = true)]
async fn an_idle_fleet_keeps_to_its_budget() {
    for (shards, workers, watch) in [(1, 1, 600), (100, 1, 600), (100, 10, 120), (600, 30, 60)] {
        assert_within_budget(shards, workers, &settle(shards, workers, seconds(watch)).await);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "takes minutes: run it with `rake soak:fleet`"]
async fn ten_thousand_shards_settle_on_two_hundred_workers() {
    assert_within_budget(10_000, 200, &settle(10_000, 200, seconds(120)).await);
}
