//! Carrying on from a table that Java workers have left.

use std::path::Path;

use serde_json::Value;
use telekinesis_core::clock::epoch_millis;
use telekinesis_core::consumer::{Error, InitialPosition};
use telekinesis_core::lease::Checkpoint::{self, AtTimestamp, Latest, ShardEnd, TrimHorizon};
use telekinesis_core::lease::Lease;
use telekinesis_core::lease::item::{self, number, string};
use telekinesis_core::lease_store::{Attribute, Item, KEY};
use tokio::time::sleep;

use crate::fleet::{Fleet, TABLE, seconds};
use crate::java::{shard, strings};

/// Shard 0 is split into 1 and 2, which are merged into 3: the first `reshards` of those steps.
async fn history(reshards: usize) -> Fleet {
    let mut fleet = Fleet::new(1);
    // What the table holds takes precedence.
    fleet.settings.initial_position = InitialPosition::Latest;
    fleet.write(60).await;
    for reshard in [Fleet::split, Fleet::merge].into_iter().take(reshards) {
        reshard(&fleet, 0);
        fleet.write(60).await;
    }
    sleep(seconds(5)).await;
    fleet
}

/// Tries the stream as the table left it, and as it is after each later reshard.
async fn resumes_from(case: &str, table: impl Fn(&Fleet) -> Vec<Item>) {
    let items = table(&history(2).await);
    let leases: Vec<_> = items.iter().filter_map(|lease| item::decode(lease).unwrap()).collect();
    let reshards_seen = |lease: &Lease| {
        let generation = [shard(1), shard(3)].iter().filter(|id| *lease.shard >= ***id).count();
        generation + usize::from(lease.is_finished())
    };
    for reshards in leases.iter().map(reshards_seen).max().unwrap()..=2 {
        let mut fleet = history(reshards).await;
        // Java has cleaned these up, or began at LATEST after they had closed.
        fleet.forgive(|shard, _| leases.iter().all(|lease| shard < &*lease.shard));
        table(&fleet).into_iter().for_each(|lease| fleet.inherit(lease));
        sleep(seconds(11)).await;
        fleet.start(2);
        fleet.resumes_exactly(&format!("{case}, after {reshards} reshards")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_resumes_from_each_stage_of_a_split_and_a_merge() {
    // A letter for each shard's lease: Unread, Halfway, Ended, or none.
    for stage in
        ["U", "H", "EUU", "EHU", "EHH", "-HH", "EEH", "-EHU", "-EEU", "EEEH", "---H", "---U"]
    {
        resumes_from(stage, |fleet| {
            let lease = |(index, letter)| {
                let at = match letter {
                    'U' => TrimHorizon,
                    'H' => fleet.halfway(&shard(index)),
                    'E' => ShardEnd,
                    _ => return None,
                };
                Some(fleet.java_lease(index, &at))
            };
            stage.char_indices().filter_map(lease).collect()
        })
        .await;
    }
}

/// Only the sequence numbers are changed.
#[tokio::test(start_paused = true)]
async fn it_resumes_from_each_stage_of_the_tables_that_real_kcls_wrote() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fleet/recorded_tables");
    for version in ["1.6.1", "2.5.8", "3.1.3"] {
        let path = data.join(format!("kcl-{version}.json"));
        let recording: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        for (stage, tables) in recording["stages"].as_object().unwrap() {
            resumes_from(&format!("{}, {stage}", path.display()), |fleet| {
                for state in tables["APP-CoordinatorState"].as_array().into_iter().flatten() {
                    fleet.backend().put_item("app-CoordinatorState", recorded(state)).unwrap();
                }
                let leases = tables["APP"].as_array().unwrap().iter().map(recorded);
                leases.map(|lease| renumbered(lease, fleet)).collect()
            })
            .await;
        }
    }
}

fn recorded(item: &Value) -> Item {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let attribute = |(name, typed): (&String, &Value)| {
        let set = typed["SS"].as_array().map(|ids| ids.iter().filter_map(text).collect());
        let value = (text(&typed["S"]).map(Attribute::String))
            .or(text(&typed["N"]).map(Attribute::Number))
            .or(set.map(Attribute::StringSet));
        Some((name.clone(), value?))
    };
    item.as_object().unwrap().iter().filter_map(attribute).collect()
}

fn renumbered(mut stored: Item, fleet: &Fleet) -> Item {
    let lease = item::decode(&stored).unwrap().unwrap();
    if lease.checkpoint.position().is_some() {
        stored.insert(item::CHECKPOINT.into(), string(fleet.halfway(&lease.shard).as_str()));
    }
    stored
}

/// KCL 1.x deletes finished leases in any order.
#[tokio::test(start_paused = true)]
async fn a_finished_lease_is_cleaned_up_even_if_its_childrens_went_first() {
    let mut fleet = history(2).await;
    fleet.forgive(|id, _| id != shard(3));
    fleet.inherit(fleet.java_lease(0, &ShardEnd));
    fleet.inherit(fleet.java_lease(3, &fleet.halfway(&shard(3))));
    fleet.start(1);
    fleet.resumes_exactly("a gap").await;
    assert_eq!(fleet.leases().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_inside_an_aggregate_resumes_at_the_next_member() {
    let mut fleet = Fleet::new(1);
    fleet.write_aggregate(9).await;
    let at = fleet.halfway(&shard(0));
    assert_eq!(at.sub_sequence_number(), 4);
    fleet.inherit(fleet.java_lease(0, &at));
    fleet.start(1);
    fleet.resumes_exactly("aggregate").await;
}

#[tokio::test(start_paused = true)]
async fn a_latest_lease_is_read_from_the_start_of_the_worker_that_waits_for_it_to_expire() {
    let mut fleet = history(0).await;
    fleet.settings.initial_position = InitialPosition::TrimHorizon;
    fleet.forgive(|_, _| true);
    fleet.inherit(fleet.java_lease(0, &Latest));
    fleet.start(1);
    fleet.load(seconds(15)).await;
    fleet.resumes_exactly("LATEST").await;
}

/// The shard was open when the application began, so all that its children hold came later.
#[tokio::test(start_paused = true)]
async fn a_latest_lease_on_a_shard_that_has_closed_since_skips_nothing() {
    let mut fleet = history(2).await;
    fleet.inherit(fleet.java_lease(0, &Latest));
    fleet.start(1);
    fleet.resumes_exactly("LATEST, closed").await;
}

#[tokio::test(start_paused = true)]
async fn an_at_timestamp_lease_starts_at_the_configured_time_or_else_skips_nothing() {
    for is_configured in [true, false] {
        let mut fleet = history(0).await;
        if is_configured {
            fleet.settings.initial_position =
                InitialPosition::AtTimestamp(epoch_millis(fleet.now()));
            fleet.forgive(|_, _| true);
        }
        fleet.load(seconds(2)).await;
        sleep(seconds(5)).await;
        fleet.inherit(fleet.java_lease(0, &AtTimestamp));
        fleet.start(1);
        fleet.resumes_exactly(&format!("configured: {is_configured}")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pending_checkpoint_is_not_trusted_and_goes_with_the_next_real_one() {
    let mut fleet = history(0).await;
    let mut lease = fleet.java_lease(0, &TrimHorizon);
    lease.extend(strings(&[("pendingCheckpoint", fleet.halfway(&shard(0)).as_str())]));
    lease.insert("pendingCheckpointSubSequenceNumber".into(), number(0));
    fleet.inherit(lease);
    fleet.start(1);
    fleet.resumes_exactly("pending").await;
    fleet.members.remove(0).stop().await.unwrap();
    assert!(!fleet.backend().items(TABLE)[0].keys().any(|name| name.starts_with("pending")));
}

/// Returns the evidence.
async fn refusal(mut fleet: Fleet, table: Vec<Item>) -> String {
    table.iter().for_each(|lease| fleet.inherit(lease.clone()));
    fleet.start(1);
    let ending = tokio::time::timeout(seconds(30), &mut fleet.members[0].run).await;
    let Ok(Ok(Err(Error::StreamMismatch { evidence, .. }))) = ending else { panic!("{ending:?}") };
    assert_eq!(fleet.backend().items(TABLE), table);
    assert!(fleet.ledger().records.iter().all(|record| record.deliveries == 0));
    evidence
}

#[tokio::test(start_paused = true)]
async fn a_table_that_does_not_fit_the_stream_is_refused_and_left_as_it_was() {
    let foreign = Checkpoint::parse("49681792628699053251874422955894894930700438811157987330", 0);
    for (index, at, evidence) in [
        (0, ShardEnd, "that shard is open"),
        (1, TrimHorizon, "no shard shardId-000000000001"),
        (0, foreign.unwrap(), "refuses the checkpoint"),
    ] {
        let fleet = history(0).await;
        let lease = fleet.java_lease(index, &at);
        assert!(refusal(fleet, vec![lease]).await.contains(evidence), "{evidence}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_multi_stream_table_is_refused_and_left_as_it_was() {
    let (fleet, stream) = (history(0).await, "123456789012:events:1800000000");
    let mut lease = fleet.java_lease(0, &TrimHorizon);
    let key = format!("{stream}:{}", shard(0));
    lease.extend(strings(&[(KEY, &key), ("streamName", stream), ("shardId", &shard(0))]));
    assert!(refusal(fleet, vec![lease]).await.contains("multi-stream"));
}
