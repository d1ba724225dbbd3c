//! Leases under particular faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use telekinesis_core::ServiceError;
use telekinesis_core::consumer::{Error, Stopped};
use telekinesis_core::error::code;
use telekinesis_core::faults::{Effect, Fault, Operation};
use telekinesis_core::lease::{Claimant, LeaseTable, item};
use tokio::time::{Instant, sleep};

use crate::fleet::{Fleet, STREAM, TABLE, ordinary, seconds};
use crate::reading::count;

/// Has the operation suffer the effect until the time in the returned cell.
pub fn afflict(fleet: &mut Fleet, operation: Operation, effect: Effect) -> Arc<Mutex<Instant>> {
    let until = Arc::new(Mutex::new(Instant::now()));
    let ends = until.clone();
    fleet.plan = Arc::new(move |call| match call == operation && Instant::now() < *ends.lock() {
        true => Fault { effect: effect.clone(), ..ordinary() },
        false => ordinary(),
    });
    until
}

pub fn failure(code: &str) -> Effect {
    Effect::Fail(ServiceError::new(code, "Injected."))
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_reply_was_lost_is_recognised() {
    let mut fleet = Fleet::new(1);
    // The take, and every other renewal and checkpoint.
    let loses = AtomicBool::new(true);
    fleet.plan = Arc::new(move |call| {
        match call == Operation::Update && loses.fetch_not(Ordering::Relaxed) {
            true => Effect::LoseReply(ServiceError::new(code::TIMEOUT, "Injected.")).into(),
            false => ordinary(),
        }
    });
    fleet.start(1);
    fleet.load(seconds(5)).await;
    sleep(seconds(30)).await;
    fleet.catches_up().await;
    let totals = fleet.members[0].worker.stats().totals;
    assert_eq!((totals.leases_gained, totals.crashes, fleet.ledger().repeats()), (1, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn throttled_writes_cost_no_lease_unless_they_outlast_the_failover_time() {
    let mut fleet = Fleet::new(4);
    let until = afflict(&mut fleet, Operation::Update, failure(code::THROUGHPUT_EXCEEDED));
    fleet.start(2);
    fleet.evens_out().await;
    let takes = fleet.ledger().takes;

    *until.lock() = Instant::now() + seconds(5);
    fleet.load(seconds(20)).await;
    assert_eq!((fleet.ledger().takes, fleet.loads()), (takes, vec![2, 2]));

    *until.lock() = Instant::now() + seconds(20);
    fleet.load(seconds(11)).await;
    assert_eq!(fleet.loads(), [0, 0]);
    fleet.catches_up().await;
    assert!(fleet.ledger().repeats() <= 200, "only the batches without a checkpoint come again");
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_is_created_again_after_its_clean_up_is_not_read_again() {
    let mut fleet = Fleet::new(1);
    fleet.write(20).await;
    fleet.split(0);
    fleet.write(20).await;
    // The first worker is paused between its scan and the creation of the lease.
    fleet.detour = Arc::new(Mutex::new(|| Some(seconds(20))));
    fleet.start(1);
    sleep(seconds(1)).await;
    fleet.members.clear();
    fleet.detour = Arc::new(Mutex::new(|| None));
    fleet.start(1);

    let has_parent = |fleet: &Fleet| fleet.leases().len() == 3;
    sleep(seconds(10)).await;
    assert!(!has_parent(&fleet));
    assert!(fleet.within(seconds(10), has_parent).await.is_some());
    sleep(seconds(10)).await;
    fleet.catches_up().await;
    assert_eq!((has_parent(&fleet), fleet.ledger().repeats()), (false, 0));
}

#[tokio::test(start_paused = true)]
async fn finished_leases_are_no_load() {
    let mut fleet = Fleet::new(4);
    (fleet.settings.clean_up_leases, fleet.settings.max_leases) = (false, 2);
    fleet.start(4);
    fleet.evens_out().await;
    (0..4).for_each(|shard| fleet.split(shard * 2));
    fleet.load(seconds(15)).await;
    let takes = fleet.ledger().takes;
    sleep(seconds(60)).await;
    assert_eq!(
        (fleet.loads(), fleet.leases().len(), fleet.ledger().takes),
        (vec![2; 4], 12, takes)
    );
}

#[tokio::test(start_paused = true)]
async fn a_reshard_under_load_drains_despite_stale_listings() {
    let mut fleet = Fleet::new(11);
    fleet.allows_stale_reads = true;
    let until = afflict(&mut fleet, Operation::ListShards, Effect::Stale);
    fleet.start(3);
    fleet.evens_out().await;
    *until.lock() = Instant::now() + seconds(8);
    for shard in 0..6 {
        fleet.split(shard);
        fleet.load(seconds(1)).await;
        if shard > 0 {
            fleet.merge(shard + 1);
        }
    }
    fleet.load(seconds(2)).await;
    fleet.catches_up().await;
    fleet.evens_out().await;
}

#[tokio::test(start_paused = true)]
async fn a_recreated_stream_is_refused_with_no_lease_altered() {
    let mut fleet = Fleet::new(2);
    fleet.start(1);
    fleet.load(seconds(3)).await;
    fleet.catches_up().await;
    let checkpoints =
        |fleet: &Fleet| fleet.leases().into_iter().map(|it| it.checkpoint).collect::<Vec<_>>();
    let before = checkpoints(&fleet);
    fleet.backend().delete_stream(STREAM).unwrap();
    sleep(seconds(10)).await;
    fleet.backend().create_stream(STREAM, 1).unwrap();

    let running = fleet.members.remove(0).run.await.unwrap();
    assert!(matches!(running, Err(Error::StreamMismatch { .. })), "{running:?}");
    assert_eq!(checkpoints(&fleet), before);

    let items = fleet.backend().items(TABLE);
    fleet.start(1);
    let starting = fleet.members.remove(0).run.await.unwrap().unwrap_err();
    assert!(starting.to_string().contains("an earlier stream of this name"), "{starting}");
    assert_eq!(fleet.backend().items(TABLE), items);
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_reset_stops_the_workers() {
    let mut fleet = Fleet::new(1);
    fleet.start(1);
    fleet.evens_out().await;
    let mut lease = fleet.backend().items(TABLE).remove(0);
    lease.insert(item::RESET_TO.into(), item::string("TRIM_HORIZON"));
    fleet.backend().put_item(TABLE, lease).unwrap();
    let outcome = fleet.members.remove(0).run.await.unwrap();
    assert!(matches!(outcome, Err(Error::ResetIncomplete { .. })), "{outcome:?}");
}

#[tokio::test(start_paused = true)]
async fn a_denied_call_is_fatal_at_start_up_and_retried_later() {
    use Operation::*;
    for operation in
        [Describe, ListShards, CreateTable, Scan, Create, Update, ShardIterator, GetRecords]
    {
        let mut fleet = Fleet::new(1);
        let until = afflict(&mut fleet, operation, failure(code::ACCESS_DENIED));
        *until.lock() = Instant::now() + seconds(5);
        fleet.start(1);
        let outcome = fleet.members.remove(0).run.await.unwrap();
        assert!(matches!(outcome, Err(Error::Service { .. })), "{operation:?}: {outcome:?}");

        sleep(seconds(5)).await;
        fleet.start(1);
        fleet.load(seconds(3)).await;
        *until.lock() = Instant::now() + seconds(70);
        fleet.split(0);
        fleet.load(seconds(1)).await;
        sleep(seconds(70)).await;
        fleet.catches_up().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_table_that_exists_needs_no_permission_to_create_one() {
    let mut fleet = Fleet::new(1);
    fleet.backend().lease_store(TABLE).create_table(Default::default()).await.unwrap();
    fleet.start(1);
    fleet.evens_out().await;
    assert_eq!(fleet.ledger().requests.get("create_table"), None);
}

#[tokio::test(start_paused = true)]
async fn a_table_that_is_still_being_deleted_is_created_once_it_has_gone() {
    let mut fleet = Fleet::new(1);
    fleet.start(1);
    // DynamoDB says that it exists to CreateTable, and that it does not to Scan.
    let store = fleet.backend().lease_store(TABLE);
    while store.delete_table().await.is_err() {
        sleep(Duration::from_millis(1)).await;
    }
    fleet.evens_out().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_table_or_stream_that_is_not_found_everywhere_yet_is_waited_for() {
    for operation in [Operation::ListShards, Operation::Create, Operation::Update] {
        let mut fleet = Fleet::new(1);
        let until = afflict(&mut fleet, operation, failure(code::RESOURCE_NOT_FOUND));
        *until.lock() = Instant::now() + seconds(3);
        fleet.start(1);
        fleet.evens_out().await;
    }
}

#[tokio::test(start_paused = true)]
async fn failures_bring_no_more_scans() {
    let mut fleet = Fleet::new(5000);
    (fleet.settings.max_leases, fleet.settings.listing_interval) = (1, seconds(1));
    let until = afflict(&mut fleet, Operation::ListShards, failure("LimitExceededException"));
    fleet.start(1);
    fleet.within(seconds(30), |fleet| fleet.backend().items(TABLE).len() == 5000).await.unwrap();
    *until.lock() = Instant::now() + seconds(60);
    fleet.ledger().requests.clear();
    sleep(seconds(30)).await;
    // A table of this size is scanned every five seconds.
    assert!(fleet.ledger().requests["scan"] <= 7, "{:?}", fleet.ledger().requests);
}

/// An account may describe its streams only 20 times a second.
#[tokio::test(start_paused = true)]
async fn a_reshard_is_followed_without_describing_the_stream() {
    let mut fleet = Fleet::new(4);
    let descriptions = count(&mut fleet, Operation::Describe);
    fleet.start(3);
    fleet.evens_out().await;
    descriptions.store(0, Ordering::Relaxed);
    for shard in 0..4 {
        fleet.split(shard * 2);
        fleet.load(seconds(3)).await;
    }
    fleet.catches_up().await;
    assert_eq!(descriptions.load(Ordering::Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn a_worker_does_not_take_back_a_shard_that_it_finished_without_hearing_so() {
    let mut fleet = Fleet::new(1);
    fleet.allows_stale_reads = true;
    let cut_off_at = Arc::new(Mutex::new(None::<Instant>));
    let since = cut_off_at.clone();
    fleet.plan = Arc::new(move |operation| {
        let timed_out = ServiceError::new(code::TIMEOUT, "Injected.");
        let effect = match (operation, since.lock().map(|at| at.elapsed().as_secs())) {
            (Operation::Update, Some(..40)) => Effect::LoseReply(timed_out),
            (Operation::Get, Some(..20)) => Effect::Fail(timed_out),
            (Operation::Scan, Some(..40)) => Effect::Stale,
            _ => Effect::None,
        };
        effect.into()
    });
    fleet.write(3).await;
    fleet.start(1);
    fleet.catches_up().await;
    sleep(seconds(1)).await;
    *cut_off_at.lock() = Some(Instant::now());
    fleet.split(0);
    sleep(seconds(60)).await;
    assert_eq!((fleet.ledger().finished.len(), fleet.leases().len() > 1), (1, true));
    assert_eq!(fleet.ledger().repeats(), 0);
}

/// A create that lands late can bring back a lease that has been finished and cleaned up.
#[tokio::test(start_paused = true)]
async fn a_lease_that_is_created_again_cannot_be_taken_on_the_strength_of_an_old_scan() {
    let mut fleet = Fleet::new(1);
    fleet.settings.max_leases = 0;
    fleet.start(1);
    let table = LeaseTable::new(fleet.backend().lease_store(TABLE), seconds(1));
    sleep(seconds(5)).await;
    let scanned = fleet.leases().remove(0);
    assert!(table.delete(&scanned).await.unwrap());
    sleep(seconds(5)).await;
    let paused = Claimant { worker_id: "paused".into(), session: "paused".into() };
    assert_eq!(fleet.leases().len(), 1);
    assert!(table.take(&scanned, &paused, None, STREAM).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_stopping_worker_renews_until_its_last_checkpoint() {
    let mut fleet = Fleet::new(1);
    fleet.mishaps = Arc::new(|serials| (seconds(if serials == [0] { 20 } else { 0 }), Ok(())));
    fleet.write(1).await;
    fleet.start(1);
    sleep(seconds(1)).await;
    fleet.start(1);
    assert_eq!(fleet.members.remove(0).stop().await, Ok(Stopped::Cleanly));
    fleet.evens_out().await;
    fleet.catches_up().await;
    assert_eq!(fleet.ledger().repeats(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_outlasts_the_shutdown_leaves_only_its_own_lease_to_expire() {
    let mut fleet = Fleet::new(3);
    fleet.mishaps = Arc::new(|serials| (seconds(if serials == [0] { 3600 } else { 0 }), Ok(())));
    fleet.write(1).await;
    fleet.start(1);
    sleep(seconds(2)).await;
    let asked = Instant::now();
    assert_eq!(fleet.members.remove(0).stop().await, Ok(Stopped::OutOfTime));
    assert_eq!(asked.elapsed().as_secs(), 25);

    let leases = fleet.leases();
    assert_eq!(leases.iter().filter(|lease| lease.owner.is_some()).count(), 1);
    sleep(seconds(20)).await;
    assert_eq!(fleet.leases(), leases, "it is no longer renewed");
}

#[tokio::test(start_paused = true)]
async fn failover_goes_on_while_the_shards_cannot_be_listed() {
    let mut fleet = Fleet::new(4);
    let until = afflict(&mut fleet, Operation::ListShards, failure("LimitExceededException"));
    fleet.start(2);
    fleet.evens_out().await;
    *until.lock() = Instant::now() + seconds(600);
    sleep(seconds(90)).await;
    fleet.members.remove(0);
    fleet.evens_out().await;
}

#[tokio::test(start_paused = true)]
async fn a_damaged_lease_is_named_rather_than_passed_over() {
    let mut fleet = Fleet::new(1);
    let damaged = [("leaseKey".into(), item::string("shardId-000000000000"))];
    fleet.backend().put_item(TABLE, damaged.into()).unwrap();
    fleet.start(1);
    let error = fleet.members.remove(0).run.await.unwrap().unwrap_err();
    assert!(error.to_string().contains("shardId-000000000000 has no valid checkpoint"), "{error}");
}
