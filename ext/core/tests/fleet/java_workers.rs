//! Running beside Java workers that are alive.

use std::time::Duration;

use telekinesis_core::consumer::Error;
use telekinesis_core::lease::Checkpoint::TrimHorizon;
use telekinesis_core::lease::item::{self, string};
use telekinesis_core::lease_store::{KEY, Update};
use tokio::time::sleep;

use crate::fleet::{Fleet, TABLE, seconds};
use crate::java::{JAVA, shard, strings, take};

const HEARTBEAT: Duration = Duration::from_secs(30);
/// Where the leader's item is, and that table's key: in KCL 3.0 to 3.4, and from 3.5 on.
const PLACES: [(&str, &str); 2] = [("app-CoordinatorState", "key"), (TABLE, KEY)];

async fn running(shards: usize) -> Fleet {
    let mut fleet = Fleet::new(shards);
    fleet.start(1);
    fleet.write(50).await;
    fleet.catches_up().await;
    fleet.evens_out().await;
    fleet
}

#[tokio::test(start_paused = true)]
async fn a_live_java_owner_is_robbed_down_to_its_share_and_of_the_rest_once_it_dies() {
    let mut fleet = Fleet::new(8);
    (0..8).for_each(|index| fleet.inherit(fleet.java_lease(index, &TrimHorizon)));
    let java = fleet.run_java_worker();
    fleet.load(seconds(11)).await;

    fleet.start(1);
    sleep(seconds(5)).await;
    assert_eq!((fleet.loads(), fleet.java_leases().len()), (vec![4], 4));
    fleet.load(seconds(120)).await;
    assert_eq!((fleet.java_leases().len(), fleet.ledger().takes), (4, 4));

    drop(java);
    fleet.resumes_exactly("robbing").await;
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_java_steals_is_written_no_more_until_it_expires() {
    let mut fleet = running(2).await;
    let stolen = fleet.leases().remove(0);
    let store = fleet.backend().lease_store(TABLE);
    store.update(&stolen.shard, &take(&stolen)).await.unwrap().unwrap();
    let java = fleet.run_java_worker();

    fleet.load(seconds(60)).await;
    assert_eq!(fleet.loads(), [1]);
    assert_eq!(fleet.java_leases()[0].checkpoint, stolen.checkpoint);

    drop(java);
    fleet.catches_up().await;
}

/// A KCL 3 leader begins a hand-off by naming a new owner, and leaves the counter as it is.
#[tokio::test(start_paused = true)]
async fn a_lease_that_is_reassigned_with_its_counter_unchanged_is_not_written_in_the_new_name() {
    let mut fleet = running(2).await;
    let set = vec![(item::OWNER, string(JAVA)), (item::CHECKPOINT_OWNER, string("worker-1"))];
    let store = fleet.backend().lease_store(TABLE);
    store.update(&shard(0), &Update { set, ..Update::default() }).await.unwrap().unwrap();
    let reassigned = fleet.java_leases();

    fleet.load(seconds(5)).await;
    assert!(fleet.java_leases().iter().all(|lease| reassigned.contains(lease)));
    fleet.catches_up().await;
}

fn beat(fleet: &Fleet, (table, key): (&str, &str), mode: &str, version: usize) {
    let version = version.to_string();
    let leader = [(key, "Leader"), ("ownerName", JAVA), ("recordVersionNumber", &version)];
    fleet.backend().put_item(table, strings(&leader)).unwrap();
    fleet.backend().put_item(table, strings(&[(key, "Migration3.0"), ("cv", mode)])).unwrap();
}

/// Returns whether the worker is still running after that many beats.
async fn outlasts_leader(fleet: &Fleet, place: (&str, &str), mode: &str, beats: usize) -> bool {
    for version in 0..beats {
        beat(fleet, place, mode, version);
        sleep(HEARTBEAT).await;
    }
    !fleet.members[0].run.is_finished()
}

#[tokio::test(start_paused = true)]
async fn a_live_native_leader_stops_the_worker_which_releases_its_leases() {
    for place in PLACES {
        for mode in ["CLIENT_VERSION_3X", "CLIENT_VERSION_3X_WITH_ROLLBACK"] {
            let mut fleet = running(2).await;
            assert!(!outlasts_leader(&fleet, place, mode, 2).await, "{place:?} {mode}");
            let error = Error::JavaLeader { table: TABLE.into(), leader: JAVA.into() };
            assert_eq!(fleet.members.remove(0).stop().await, Err(error));
            assert!(fleet.leases().iter().all(|lease| lease.owner.is_none()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_native_leader_that_arrives_later_is_noticed_within_six_minutes() {
    for delay in (0..300).step_by(50) {
        let fleet = running(1).await;
        sleep(seconds(600 + delay)).await;
        assert!(!outlasts_leader(&fleet, PLACES[0], "CLIENT_VERSION_3X", 12).await, "{delay}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_in_2x_mode_does_not_stop_the_worker() {
    for place in PLACES {
        for mode in ["CLIENT_VERSION_UPGRADE_FROM_2X", "CLIENT_VERSION_2X"] {
            assert!(outlasts_leader(&running(1).await, place, mode, 30).await, "{place:?} {mode}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_leader_does_not_stop_the_worker_even_if_it_lived_between_two_checks() {
    for place in PLACES {
        let fleet = running(1).await;
        for version in 0..2 {
            beat(&fleet, place, "CLIENT_VERSION_3X", version);
            sleep(seconds(900)).await;
            assert!(!fleet.members[0].run.is_finished(), "{place:?} {version}");
        }
    }
}
