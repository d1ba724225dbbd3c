//! The stream that a worker started on, and proof that it is still that stream.

use std::time::{Duration, SystemTime};

use super::Error;
use super::context::Context;
use crate::Shard;
use crate::clock::epoch_millis;
use crate::lease::Lease;
use crate::stream_service::StreamSummary;

pub struct Catalog {
    pub summary: StreamSummary,
    /// What leases store. A stream that is deleted and made again keeps its ARN.
    pub identity: String,
}

impl Catalog {
    pub fn new(summary: StreamSummary) -> Self {
        let created_at = summary.created_at.map_or(0, epoch_millis);
        Self { identity: format!("{}@{created_at}", summary.arn), summary }
    }

    pub async fn look_up(context: &Context) -> Result<Self, Error> {
        context.service.describe().await.map(Self::new).map_err(context.stream_error("describe"))
    }

    pub async fn list_shards(&self, context: &Context) -> Result<Vec<Shard>, Error> {
        let listing = list_unverified(context).await?;
        self.verify_identity(context).await?;
        Ok(listing)
    }

    /// A whole fleet lists again and again during a reshard, and an account may describe its streams
    /// only 20 times a second. Another stream of this name could add only shards without parents.
    pub async fn follow_reshard(
        &self,
        context: &Context,
        known: &[Shard],
    ) -> Result<Vec<Shard>, Error> {
        let listing = list_unverified(context).await?;
        let newest = known.iter().map(|shard| &shard.id).max();
        if listing.iter().any(|shard| Some(&shard.id) > newest && shard.parents.is_empty()) {
            self.verify_identity(context).await?;
        }
        Ok(listing)
    }

    async fn verify_identity(&self, context: &Context) -> Result<(), Error> {
        if Self::look_up(context).await?.identity != self.identity {
            return Err(context.mismatch("the stream has been deleted and created again".into()));
        }
        Ok(())
    }

    /// For a time that someone has asked to read from.
    pub fn warn_if_expired(&self, context: &Context, time: SystemTime, now: SystemTime) {
        let retention = self.summary.retention;
        // So that "24 hours ago" passes on a stream that keeps 24 hours.
        if time + retention + Duration::from_secs(60) < now {
            tracing::warn!(
                "stream {} keeps records for {} hours, and the time given is earlier than that",
                context.service.stream(),
                retention.as_secs() / 3600
            );
        }
    }

    /// Refuses a table that no worker may touch.
    pub fn check(&self, context: &Context, leases: &[Lease]) -> Result<(), Error> {
        for lease in leases {
            if let Some(other) = lease.stream.as_ref().filter(|stream| **stream != self.identity) {
                return Err(context.mismatch(match other.rsplit_once('@') {
                    Some((arn, _)) if arn != self.summary.arn => {
                        format!("it was written for {arn}")
                    }
                    _ => "it was written for an earlier stream of this name".into(),
                }));
            }
            if lease.shard.contains(':') {
                return Err(context.mismatch("it belongs to a multi-stream KCL application".into()));
            }
            if let Some(target) = lease.reset_to.clone() {
                return Err(Error::ResetIncomplete { table: context.table.name().into(), target });
            }
        }
        Ok(())
    }
}

async fn list_unverified(context: &Context) -> Result<Vec<Shard>, Error> {
    let listing = context.service.list_shards().await;
    let mut listing = listing.map_err(context.stream_error("list the shards of"))?;
    listing.retain(|shard| context.settings.only_shard.as_ref().is_none_or(|id| *id == shard.id));
    Ok(listing)
}
