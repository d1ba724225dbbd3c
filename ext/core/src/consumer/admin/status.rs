//! Each shard's owner, checkpoint and lag. Nothing here writes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, stream};
use serde::Serialize;

use super::lag::Frontier;
use super::{Admin, Survey, WAVE};
use crate::ShardId;
use crate::clock::epoch_millis;
use crate::consumer::Error;
use crate::lease::lineage::Lineage;
use crate::lease::{Checkpoint, Lease};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Row {
    pub shard_id: ShardId,
    pub state: Standing,
    pub owner: Option<String>,
    /// None for a shard that has no lease yet.
    pub checkpoint: Option<String>,
    pub sub_sequence_number: u64,
    /// Where reading begins if nothing has been checkpointed, in milliseconds since the epoch.
    pub start_time: Option<u64>,
    /// The age of the oldest record past the checkpoint. None if that cannot be told.
    pub lag_seconds: Option<f64>,
    /// If the shard was quiet for too long to search, the most that the lag can be.
    pub lag_limit_seconds: Option<f64>,
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Owned,
    #[default]
    Unowned,
    /// Its parents have to be finished first.
    Waiting,
    Finished,
}

/// A shard that has a lease, or will have one.
struct Entry<'a> {
    state: Standing,
    lease: Option<&'a Lease>,
    start_time: Option<SystemTime>,
}

impl Admin {
    /// In the order of the shards.
    pub async fn status(&self) -> Result<Vec<Row>, Error> {
        let survey = self.survey().await?;
        self.check(&survey.catalog, &survey.leases).await?;
        Ok(self.rows(&survey).await)
    }

    pub(super) async fn rows(&self, survey: &Survey) -> Vec<Row> {
        let rows = entries(survey).into_iter().map(|(id, entry)| self.row(id, entry, survey.now));
        stream::iter(rows.collect::<Vec<_>>()).buffered(WAVE).collect().await
    }

    async fn row(&self, shard_id: ShardId, entry: Entry<'_>, now: SystemTime) -> Row {
        let Entry { state, lease, start_time } = entry;
        let checkpoint = lease.map(|lease| &lease.checkpoint);
        let mut row = Row {
            shard_id,
            state,
            owner: lease.filter(|lease| !lease.is_finished()).and_then(|it| it.owner.clone()),
            checkpoint: checkpoint.map(ToString::to_string),
            sub_sequence_number: checkpoint.map_or(0, Checkpoint::sub_sequence_number),
            start_time: start_time
                .filter(|_| !lease.is_some_and(Lease::is_started))
                .map(epoch_millis),
            ..Row::default()
        };
        if let Some(target) = lease.and_then(|lease| lease.reset_to.as_ref()) {
            row.problem = Some(format!("A reset to {target} has not completed. Run it again."));
            return row;
        }
        let frontier = match (checkpoint, start_time) {
            (Some(Checkpoint::ShardEnd), _) => return Row { lag_seconds: Some(0.0), ..row },
            (Some(Checkpoint::After(position)), _) => Frontier::After(position),
            (_, Some(time)) => Frontier::Since(time),
            // A Java worker keeps that time to itself.
            (Some(Checkpoint::Latest | Checkpoint::AtTimestamp), None) => return row,
            (_, None) => Frontier::Oldest,
        };
        match self.backlog(&row.shard_id, frontier, now).await {
            Ok(backlog) => {
                let seconds = |lag: Duration| lag.as_millis() as f64 / 1000.0;
                row.lag_seconds = backlog.lag.map(seconds);
                row.lag_limit_seconds = backlog.limit.map(seconds);
                row.problem = backlog.expired.then(|| {
                    "The checkpoint has passed the retention period, so data may be lost.".into()
                });
            }
            Err(error) => row.problem = Some(error.to_string()),
        }
        row
    }
}

/// Shards that the application has left behind, and whose leases are gone, are left out.
fn entries(Survey { leases, listing, .. }: &Survey) -> BTreeMap<ShardId, Entry<'_>> {
    let lineage = Lineage::trace(leases, listing);
    let mut entries = BTreeMap::new();
    for lease in leases {
        let state = if lease.is_finished() { Standing::Finished } else { Standing::Waiting };
        let entry = Entry { state, lease: Some(lease), start_time: lease.start_time };
        entries.insert(lease.shard.clone(), entry);
    }
    for lease in lineage.resurrected {
        entries.remove(&lease.shard);
    }
    for lease in lineage.readable {
        let state = if lease.owner.is_some() { Standing::Owned } else { Standing::Unowned };
        entries.entry(lease.shard.clone()).and_modify(|entry| entry.state = state);
    }
    let earliest = leases.iter().map(|lease| lease.start_time).min();
    for (shard, parents) in lineage.missing {
        let start_time = parents.iter().map(|it| it.start_time).min().or(earliest).flatten();
        entries
            .insert(shard.id.clone(), Entry { state: Standing::Unowned, lease: None, start_time });
    }

    let mut oldest_first: Vec<_> = listing.iter().collect();
    oldest_first.sort_by_key(|shard| &shard.id);
    for shard in oldest_first {
        let parents = || shard.parents.iter().filter_map(|parent| entries.get(parent));
        if parents().any(|parent| parent.state != Standing::Finished) {
            let start_time = parents().map(|parent| parent.start_time).min().flatten();
            let waiting = Entry { state: Standing::Waiting, lease: None, start_time };
            entries.entry(shard.id.clone()).or_insert(waiting);
        }
    }
    entries
}
