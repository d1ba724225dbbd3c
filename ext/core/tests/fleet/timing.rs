//! How long a fleet with default settings takes to start, recover and rebalance.

use std::time::Duration;

use tokio::time::sleep;

use crate::application::Style;
use crate::fleet::{Fleet, seconds};

/// Each figure must hold however the workers' timers happen to fall.
const SEEDS: u64 = 10;

async fn settled(shards: usize, workers: usize, seed: u64) -> Fleet {
    let mut fleet = Fleet::with(shards, seed, None, false);
    fleet.start(workers);
    fleet.evens_out().await;
    sleep(Duration::from_millis(5000 + seed * 330)).await;
    fleet
}

#[tokio::test(start_paused = true)]
async fn the_first_record_of_a_new_application_comes_within_two_seconds() {
    let mut fleet = Fleet::new(4);
    fleet.write(100).await;
    fleet.start(1);
    assert!(fleet.catches_up().await < seconds(2));
}

#[tokio::test(start_paused = true)]
async fn shards_resume_within_three_seconds_of_a_clean_stop() {
    for seed in 0..SEEDS {
        let mut fleet = settled(12, 3, seed).await;
        fleet.members.remove(0).stop().await.unwrap();
        fleet.write(200).await;
        assert!(fleet.catches_up().await < seconds(3), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_clean_stop_does_not_wait_for_a_long_failover_time() {
    let mut fleet = Fleet::new(4);
    fleet.settings.failover = seconds(60);
    fleet.start(2);
    fleet.evens_out().await;
    fleet.members.remove(0).stop().await.unwrap();
    assert!(fleet.evens_out().await < seconds(3));
}

#[tokio::test(start_paused = true)]
async fn shards_resume_within_fifteen_seconds_of_a_kill() {
    for seed in 0..SEEDS {
        let mut fleet = settled(12, 3, seed).await;
        fleet.members.remove(0);
        fleet.write(200).await;
        assert!(fleet.catches_up().await < seconds(15), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn growing_to_four_workers_evens_out_within_ten_seconds_and_stays_still() {
    for seed in 0..SEEDS {
        let mut fleet = settled(32, 1, seed).await;
        fleet.start(3);
        assert!(fleet.evens_out().await < seconds(10), "seed {seed}");
        let takes = fleet.ledger().takes;
        sleep(seconds(120)).await;
        assert_eq!((fleet.ledger().takes, fleet.loads()), (takes, vec![8; 4]), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_scale_out_and_a_rolling_restart_repeat_nothing() {
    for seed in 0..SEEDS {
        let mut fleet = Fleet::with(8, seed, None, false);
        fleet.style = Style::Buffering;
        for newcomers in [1, 3] {
            fleet.start(newcomers);
            fleet.load(seconds(6)).await;
        }
        for _ in 0..4 {
            fleet.start(1);
            fleet.load(Duration::from_millis(seed * 300)).await;
            fleet.members.remove(0).stop().await.unwrap();
        }
        fleet.catches_up().await;
        let ledger = fleet.ledger();
        assert_eq!((ledger.repeats(), ledger.overlaps), (0, 0), "seed {seed}");
    }
}
