//! Finding the stream and the lease table, and making sure that they belong together.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};
use tracing::info;

use super::catalog::Catalog;
use super::context::Context;
use super::origin::{Origin, by_service_clock};
use super::retries::Retries;
use super::{Error, InitialPosition};
use crate::Shard;
use crate::clock::from_epoch_millis;
use crate::error::code;
use crate::lease::Lease;
use crate::lease::lineage::has_newer_lease;
use crate::stream_service::StartingPoint;

const TABLE_POLL: Duration = Duration::from_millis(100);
const LONGEST_TABLE_POLL: Duration = Duration::from_secs(1);
const CHECKPOINTS_TO_TRY: usize = 4;
/// A listing can lag behind a reshard, so a misfit has to show more than once.
const LISTINGS_TO_TRY: usize = 3;
const BETWEEN_LISTINGS: Duration = Duration::from_millis(500);

/// When the worker was made, on both clocks.
#[derive(Clone, Copy)]
pub struct Started(pub SystemTime, pub Instant);

/// Retries what can pass, for as long as it takes.
pub async fn start(context: &Context, started: Started) -> Result<(Catalog, Origin), Error> {
    let mut retries = Retries::new(context);
    loop {
        let error = match attempt(context, started).await {
            Err(error) if error.can_pass() => error,
            outcome => return outcome,
        };
        context.stats.lock().stall = Some(error.to_string());
        sleep(retries.after(&error)).await;
    }
}

async fn attempt(
    context: &Context,
    Started(local, at): Started,
) -> Result<(Catalog, Origin), Error> {
    let asked = at.elapsed();
    let catalog = Catalog::look_up(context).await?;
    let started_at = catalog
        .summary
        .service_time
        .map_or(local, |service_time| by_service_clock(local, service_time, asked, at.elapsed()));

    let leases = open_table(context).await?;
    catalog.check(context, &leases)?;
    if !leases.is_empty() && leases.iter().all(|lease| lease.stream.is_none()) {
        check_java_table(context, &catalog, &leases).await?;
    }
    match (leases.is_empty(), context.settings.initial_position) {
        (true, InitialPosition::AtTimestamp(millis)) => {
            catalog.warn_if_expired(context, from_epoch_millis(millis), started_at);
        }
        (false, InitialPosition::AtTimestamp(_) | InitialPosition::TrimHorizon) => info!(
            "resuming from lease table {}, not from the initial position; `telekinesis reset` moves it",
            context.table.name()
        ),
        _ => {}
    }
    Ok((catalog, Origin { configured: context.settings.initial_position, started_at }))
}

/// Looks before it creates, so that a table made in advance needs no permission to create one.
async fn open_table(context: &Context) -> Result<Vec<Lease>, Error> {
    let mut pause = Duration::ZERO;
    loop {
        match context.table.scan().await {
            Err(error) if error.is(code::RESOURCE_NOT_FOUND) => {}
            scanned => return scanned.map_err(context.table_error("read")),
        }
        if pause.is_zero() {
            info!("creating lease table {}", context.table.name());
        }
        // Each time, since DynamoDB answers the same for a table that is still being deleted.
        let created = context.table.store().create_table(context.settings.billing).await;
        created.map_err(context.table_error("create"))?;
        sleep(pause).await;
        pause = (pause + TABLE_POLL).min(LONGEST_TABLE_POLL);
    }
}

/// Java workers store no identity, so the leases themselves have to fit the stream.
pub async fn check_java_table(
    context: &Context,
    catalog: &Catalog,
    leases: &[Lease],
) -> Result<(), Error> {
    let mut listing = catalog.list_shards(context).await?;
    for listings in 1.. {
        match misfit(leases, &listing) {
            None => break,
            Some(evidence) if listings == LISTINGS_TO_TRY => return Err(context.mismatch(evidence)),
            Some(_) => sleep(BETWEEN_LISTINGS).await,
        }
        listing = catalog.list_shards(context).await?;
    }

    let listed = leases.iter().filter(|lease| listing.iter().any(|shard| shard.id == lease.shard));
    let positions = listed.filter_map(|lease| Some((&lease.shard, lease.checkpoint.position()?)));
    for (shard, position) in positions.take(CHECKPOINTS_TO_TRY).collect::<Vec<_>>() {
        let at = StartingPoint::AtSequenceNumber(position.sequence_number.clone());
        match context.service.shard_iterator(shard, &at).await {
            Err(error) if error.is(code::INVALID_ARGUMENT) => {
                return Err(context.mismatch(format!("Kinesis refuses the checkpoint of {shard}")));
            }
            answer => answer.map_err(context.stream_error("read"))?,
        };
    }
    Ok(())
}

fn misfit(leases: &[Lease], listing: &[Shard]) -> Option<String> {
    if has_newer_lease(leases, listing) {
        return Some(format!("the stream has no shard {}", leases.last()?.shard));
    }
    let is_open = |lease: &Lease| listing.iter().any(|shard| shard.id == lease.shard && shard.open);
    let lease = leases.iter().find(|lease| lease.is_finished() && is_open(lease))?;
    Some(format!("it has {} as finished, but that shard is open", lease.shard))
}
