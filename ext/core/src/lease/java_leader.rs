//! A native KCL 3 fleet assigns leases through a leader, and cannot share a table with us.

use std::time::Duration;

use tokio::time::sleep;

use super::item::text;
use crate::LeaseStore;
use crate::error::Result;
use crate::lease_store::Item;

/// A leader beats every 30 s, so a watch of this many close checks spans a beat.
const CHECKS_IN_A_WATCH: usize = 4;
const WITHIN_A_WATCH: Duration = Duration::from_secs(11);
const BETWEEN_WATCHES: Duration = Duration::from_secs(300);

/// Returns the leader's name once it has been seen to be alive, and otherwise never.
pub async fn detect(store: &dyn LeaseStore, app: &str) -> String {
    // KCL 3.0 to 3.4 keep the leader in a table of its own, and later ones among the leases.
    let coordinator = format!("{app}-CoordinatorState");
    let mut places = [(Some(&*coordinator), None), (None, None)];
    let mut checks_left = CHECKS_IN_A_WATCH + 1;
    loop {
        let is_watching = checks_left > 0;
        checks_left = checks_left.saturating_sub(1);
        for (table, last_beat) in &mut places {
            // Most applications have no such table, and no permission to look for it.
            let Ok(Some((leader, beat))) = native_leader(store, *table).await else { continue };
            match last_beat.replace(beat.clone()) {
                Some(last) if last == beat => {}
                Some(_) if is_watching => return leader,
                // A beat since a check of minutes ago does not show that it still lives.
                _ => checks_left = CHECKS_IN_A_WATCH,
            }
        }
        sleep(if checks_left > 0 { WITHIN_A_WATCH } else { BETWEEN_WATCHES }).await;
    }
}

/// Its name, and a value that changes with each heartbeat.
async fn native_leader(
    store: &dyn LeaseStore,
    table: Option<&str>,
) -> Result<Option<(String, String)>> {
    let get = async |key| match table {
        Some(table) => store.get_coordinator_item(table, key).await,
        None => store.get(key).await,
    };
    let Some(leader) = get("Leader").await? else { return Ok(None) };
    let is_native = |state: Item| text(&state, "cv").is_none_or(|mode| mode.contains("_3X"));
    let native = get("Migration3.0").await?.is_none_or(is_native);
    let field = |name| text(&leader, name).map(str::to_owned);
    Ok(field("ownerName").zip(field("recordVersionNumber")).filter(|_| native))
}
