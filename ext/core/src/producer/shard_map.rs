//! The shards' true ranges, which aggregation needs, and when to load them again.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join;
use tokio::time::Instant;

use super::cargo::Places;
use crate::backoff::Backoff;
use crate::error::{Result, code};
use crate::{HashRange, ServiceError, Shard, ShardId, StreamService};

const REFRESH_AFTER: Duration = Duration::from_secs(30);
const TRUSTED_FOR: Duration = Duration::from_secs(60);
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const GAP_AFTER_REFUSAL: Duration = Duration::from_secs(300);
/// How long records wait for a listing before they are sent singly.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Listing {
    pub shards: Vec<Shard>,
    pub placed_by_key: bool,
}

impl Listing {
    pub async fn load(service: &dyn StreamService) -> Result<Self> {
        let (shards, summary) = try_join(service.list_shards(), service.describe()).await?;
        Ok(Self { shards, placed_by_key: summary.placed_by_key })
    }
}

pub struct ShardMap {
    /// Closed shards too: a reply may name one that has closed since.
    ranges: BTreeMap<ShardId, HashRange>,
    trusted_until: Instant,
    /// No load has ruled out aggregation, or a later one has allowed it again.
    promising: bool,
    loading: bool,
    /// When the current load began, or the next one may.
    load_at: Instant,
    loaded_at: Instant,
    backoff: Option<Backoff>,
}

impl ShardMap {
    pub fn new(now: Instant) -> Self {
        Self {
            ranges: BTreeMap::new(),
            trusted_until: now,
            promising: true,
            loading: false,
            load_at: now,
            loaded_at: now,
            backoff: None,
        }
    }

    pub fn is_promising(&self) -> bool {
        self.promising
    }

    pub fn allows_packing(&self, now: Instant) -> bool {
        self.promising && now < self.trusted_until
    }

    /// Whether a load is expected to make it usable.
    pub fn is_awaited(&self, now: Instant) -> bool {
        self.promising && now >= self.trusted_until
    }

    /// Until when records should wait for it.
    pub fn awaited_until(&self, now: Instant) -> Instant {
        if self.is_awaited(now) { self.load_at + PATIENCE } else { now }
    }

    /// Whether a reader of this shard will accept keys in all of these places.
    pub fn covers(&self, shard: &str, places: Option<Places>, now: Instant) -> bool {
        let Some(Places { low, high }) = places else { return false };
        let holds_both = |range: &HashRange| range.contains(&low) && range.contains(&high);
        now < self.trusted_until && self.ranges.get(shard).is_some_and(holds_both)
    }

    pub fn distrust(&mut self, now: Instant) {
        self.trusted_until = now;
        if self.promising && !self.loading {
            self.load_at = self.load_at.min(self.loaded_at + SHORTEST_GAP);
        }
    }

    pub fn next_load_at(&self) -> Option<Instant> {
        (!self.loading).then_some(self.load_at)
    }

    pub fn begin_load(&mut self, now: Instant) {
        (self.loading, self.load_at) = (true, now);
    }

    pub fn finish_load(&mut self, listing: &Result<Listing>, seed: u64, now: Instant) {
        (self.loading, self.loaded_at) = (false, now);
        // Sending singly for a passing error would throttle a stream that needs aggregates.
        let keeps_old_map =
            self.allows_packing(now) && listing.as_ref().is_err_and(ServiceError::is_retryable);
        self.promising =
            keeps_old_map || listing.as_ref().is_ok_and(|listing| listing.placed_by_key);
        let gap = match listing {
            Ok(Listing { shards, .. }) => {
                self.ranges =
                    shards.iter().map(|it| (it.id.clone(), it.hash_range.clone())).collect();
                self.trusted_until = now + TRUSTED_FOR;
                self.backoff = None;
                REFRESH_AFTER
            }
            Err(error) if error.is(code::ACCESS_DENIED) => GAP_AFTER_REFUSAL,
            Err(_) => {
                let fresh = || Backoff::new(SHORTEST_GAP, REFRESH_AFTER, seed);
                self.backoff.get_or_insert_with(fresh).next_pause()
            }
        };
        // Once the old map lapses, records wait for this load.
        self.load_at = if keeps_old_map { self.trusted_until.min(now + gap) } else { now + gap };
    }
}
