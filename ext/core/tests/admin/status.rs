use telekinesis_core::Entry;
use telekinesis_core::aggregation::pack;
use telekinesis_core::consumer::admin::Standing::{self, Owned, Unowned, Waiting};
use telekinesis_core::consumer::{Error, InitialPosition};
use telekinesis_core::faults::Fault;
use telekinesis_core::lease::item;
use tokio::time::sleep;

use crate::rig::{ERA, Rig, STREAM, is_write};

/// For each shard that is not finished: its number, its state, and its lag in eras.
async fn status(rig: &Rig) -> Vec<(u64, Standing, Option<f64>)> {
    let admin = rig.admin_with(|call| {
        assert!(!is_write(call));
        Fault::default()
    });
    let rows = admin.status().await.unwrap();
    let unfinished = rows.iter().filter(|row| row.state != Standing::Finished);
    let eras = |seconds: f64| (seconds / ERA.as_secs_f64()).round();
    unfinished
        .map(|row| (row.shard_id[8..].parse().unwrap(), row.state, row.lag_seconds.map(eras)))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn lag_is_the_age_of_the_oldest_unprocessed_record_also_in_shards_with_no_lease_yet() {
    let rig = Rig::with_history(2).await;
    let behind = [
        (1, Unowned, Some(2.0)),
        (2, Unowned, Some(2.0)),
        (3, Unowned, Some(2.0)),
        (4, Waiting, Some(1.0)),
    ];
    assert_eq!(status(&rig).await, behind);
    rig.make_table_javas();
    assert_eq!(status(&rig).await, behind);

    let _worker = rig.start_worker().await;
    assert_eq!(status(&rig).await, [(2, Owned, Some(0.0)), (4, Owned, Some(0.0))]);
}

#[tokio::test(start_paused = true)]
async fn a_start_time_counts_as_a_checkpoint_unless_only_java_knows_it() {
    let rig = Rig::with_history(1).await;
    let admin = rig.admin();
    let plan = admin.plan_reset(InitialPosition::AtTimestamp(rig.eras[2])).await.unwrap();
    admin.reset(&plan, "then").await.unwrap();
    let lags = async || status(&rig).await.iter().map(|row| row.2).collect::<Vec<_>>();

    assert_eq!(lags().await, [0.0, 2.0, 2.0, 2.0, 1.0].map(Some));
    rig.make_table_javas();
    assert_eq!(lags().await[..2], [None, None]);
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_an_aggregate_is_unprocessed() {
    let rig = Rig::new(1);
    let member = Entry { partition_key: "k".into(), data: vec![0].into(), explicit_hash_key: None };
    rig.put("k", pack(&[member.clone(), member]).to_vec()).await;
    rig.read().await.unwrap();
    sleep(ERA).await;

    assert_eq!(status(&rig).await, [(0, Unowned, Some(0.0))]);
    rig.edit_items(|it| drop(it.insert("checkpointSubSequenceNumber".into(), item::number(0))));
    assert_eq!(status(&rig).await, [(0, Unowned, Some(1.0))]);
}

#[tokio::test(start_paused = true)]
async fn trouble_is_told() {
    let mut rig = Rig::new(1);
    assert!(matches!(rig.admin().status().await, Err(Error::NoTable { .. })));
    rig.write_era().await;
    rig.read().await.unwrap();
    rig.write_era().await;
    rig.backend.set_retention(STREAM, ERA * 3 / 2).unwrap();
    rig.backend.expire(STREAM).unwrap();

    let problem = async || rig.admin().status().await.unwrap().remove(0).problem.unwrap();
    assert!(problem().await.contains("retention"));
    rig.backend.throttle(STREAM, true).unwrap();
    assert!(problem().await.contains("ProvisionedThroughputExceeded"));
    rig.edit_items(|it| drop(it.insert(item::RESET_TO.into(), item::string("oldest"))));
    assert!(problem().await.contains("reset to oldest"));
}
