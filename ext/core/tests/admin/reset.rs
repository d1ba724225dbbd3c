use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use telekinesis_core::ServiceError;
use telekinesis_core::consumer::admin::Admin;
use telekinesis_core::consumer::{Error, InitialPosition};
use telekinesis_core::error::code;
use telekinesis_core::faults::{Effect, Fault};
use telekinesis_core::lease::{item, next_version};
use telekinesis_core::lease_store::{Attribute, Item, KEY};
use tokio::time::sleep;

use crate::rig::{ERA, Rig, STREAM, TABLE, all_of, is_write};
use InitialPosition::{AtTimestamp, Latest, TrimHorizon};

async fn reset(admin: &Admin, target: InitialPosition) -> Result<(), Error> {
    admin.reset(&admin.plan_reset(target).await?, "there").await
}

/// The position from which the application should read this era and those after it.
fn start_of(rig: &Rig, era: u8) -> InitialPosition {
    match era {
        0 => TrimHorizon,
        4 => Latest,
        _ => AtTimestamp(rig.eras[usize::from(era)]),
    }
}

/// A Java worker's scan fails on a lease without these, and its audit on a gap in the hash space.
fn assert_java_can_read(items: &[Item]) {
    let number = |item: &Item, name| matches!(item.get(name), Some(Attribute::Number(_)));
    let hash = |item, name| item::text(item, name).unwrap().parse::<u128>().unwrap();
    let mut ranges = Vec::new();
    for item in items {
        assert!(number(item, item::COUNTER) && number(item, item::OWNER_SWITCHES));
        let checkpoint = item::text(item, item::CHECKPOINT).unwrap();
        assert!(["TRIM_HORIZON", "LATEST", "AT_TIMESTAMP"].contains(&checkpoint));
        for stale in [item::OWNER, item::CHILDREN, item::PENDING_CHECKPOINT[0], item::RESET_TO] {
            assert!(!item.contains_key(stale), "{stale} in {item:?}");
        }
        ranges.push((hash(item, "startingHashKey"), hash(item, "endingHashKey")));
    }
    ranges.sort_unstable();
    assert_eq!((ranges[0].0, ranges.last().unwrap().1), (0, u128::MAX));
    assert!(ranges.windows(2).all(|pair| pair[0].1 + 1 == pair[1].0), "{ranges:?}");
}

/// Also of an era written after the reset.
async fn assert_reads_from(rig: &mut Rig, era: u8) {
    assert_java_can_read(&rig.items());
    rig.write_era().await;
    assert_eq!(rig.read().await, Ok(all_of(era..5)));
}

#[tokio::test(start_paused = true)]
async fn from_anywhere_to_anywhere_across_resharding_even_if_interrupted_at_any_write() {
    let mut interruptions = 0;
    for (read, era) in (1..=4).flat_map(|read| (0..=4).map(move |era| (read, era))) {
        for writes_allowed in 0.. {
            let mut rig = Rig::with_history(read).await;
            let (before, target) = (rig.items(), start_of(&rig, era));
            let writes = AtomicUsize::new(0);
            let mortal = rig.admin_with(move |call| {
                let is_dead = is_write(call) && writes.fetch_add(1, Relaxed) >= writes_allowed;
                let death = Effect::Fail(ServiceError::new(code::ACCESS_DENIED, "Killed."));
                if is_dead { death.into() } else { Fault::default() }
            });
            if reset(&mortal, target).await.is_ok() {
                assert_reads_from(&mut rig, era).await;
                break;
            }
            interruptions += 1;
            if rig.items() != before {
                assert!(matches!(rig.read().await, Err(Error::ResetIncomplete { .. })));
            }
            // The second run may have another target.
            let era = if writes_allowed % 3 == 0 { 4 - era } else { era };
            reset(&rig.admin(), start_of(&rig, era)).await.unwrap();
            assert_reads_from(&mut rig, era).await;
        }
    }
    assert!(interruptions > 100, "{interruptions}");
}

#[tokio::test(start_paused = true)]
async fn lost_replies_are_harmless() {
    let mut rig = Rig::with_history(4).await;
    let loses = AtomicBool::new(true);
    let admin = rig.admin_with(move |call| match is_write(call) && loses.fetch_not(Relaxed) {
        true => Effect::LoseReply(ServiceError::new(code::TIMEOUT, "Injected.")).into(),
        false => Fault::default(),
    });
    reset(&admin, start_of(&rig, 2)).await.unwrap();
    assert_reads_from(&mut rig, 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_live_worker_is_named_and_undisturbed_even_if_it_starts_during_the_question() {
    let rig = Rig::with_history(4).await;
    let admin = rig.admin();
    let plan = admin.plan_reset(TrimHorizon).await.unwrap();
    let worker = rig.start_worker().await;

    let alive = Error::WorkersAlive { table: TABLE.into(), worker: Some("alpha".into()) };
    assert_eq!(admin.reset(&plan, "oldest").await, Err(alive.clone()));
    assert_eq!(admin.plan_reset(TrimHorizon).await.unwrap_err(), alive);
    sleep(ERA).await;
    assert!(!worker.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_paused_owner_cannot_write_afterwards() {
    let mut rig = Rig::with_history(1).await;
    drop(rig.start_worker().await);
    let held: Vec<_> = rig.items().iter().map(|it| item::decode(it).unwrap().unwrap()).collect();
    assert!(held.iter().all(|lease| lease.owner.is_some()));

    reset(&rig.admin(), Latest).await.unwrap();
    let store = rig.backend.lease_store(TABLE);
    for lease in held {
        // A Java worker's condition is only the counter.
        let mut renewal = next_version(&lease);
        renewal.expect.retain(|(name, _)| *name == item::COUNTER);
        assert_eq!(store.update(&lease.shard, &renewal).await, Ok(None));
    }
    assert_reads_from(&mut rig, 4).await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_ignores_the_stamps_leaves_the_reset_incomplete() {
    let rig = Arc::new(Rig::with_history(4).await);
    let (java, has_woken) = (rig.clone(), AtomicBool::new(false));
    let admin = rig.admin_with(move |call| {
        if has_woken.fetch_or(is_write(call), Relaxed) && !is_write(call) {
            java.edit_items(|it| drop(it.insert(item::OWNER.into(), item::string("java"))));
        }
        Fault::default()
    });
    assert!(matches!(reset(&admin, Latest).await, Err(Error::ResetDisturbed { .. })));
    assert!(matches!(rig.read().await, Err(Error::ResetIncomplete { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_java_table_keeps_what_is_not_ours() {
    let rig = Rig::with_history(1).await;
    rig.make_table_javas();
    rig.edit_items(|it| {
        it.insert("throughputKBps".into(), item::number(7));
        it.insert(item::PENDING_CHECKPOINT[0].into(), item::string("12"));
    });
    let leader = [(KEY, "Leader"), ("entityType", "LEADER")];
    let leader = Item::from(leader.map(|(name, text)| (name.into(), item::string(text))));
    rig.backend.put_item(TABLE, leader.clone()).unwrap();

    assert!(rig.admin().plan_reset(TrimHorizon).await.unwrap().is_java_only);
    reset(&rig.admin(), TrimHorizon).await.unwrap();
    let items = rig.items();
    assert_eq!(items[0], leader);
    assert_java_can_read(&items[1..]);
    assert!(items[1..].iter().all(|it| it.contains_key("throughputKBps")));
}

#[tokio::test(start_paused = true)]
async fn another_streams_table_is_refused_but_a_recreated_streams_is_taken_over() {
    let mut rig = Rig::with_history(4).await;
    rig.backend.delete_stream(STREAM).unwrap();
    rig.backend.create_stream(STREAM, 3).unwrap();
    let ours = rig.items();

    let is_refused = async |rig: &Rig| {
        matches!(reset(&rig.admin(), Latest).await, Err(Error::StreamMismatch { .. }))
    };
    rig.edit_items(|it| drop(it.insert(item::STREAM.into(), item::string("arn:other@1"))));
    assert!(is_refused(&rig).await);
    rig.make_table_javas();
    assert!(is_refused(&rig).await);

    ours.into_iter().for_each(|it| rig.backend.put_item(TABLE, it).unwrap());
    reset(&rig.admin(), TrimHorizon).await.unwrap();
    assert_reads_from(&mut rig, 4).await;
}
