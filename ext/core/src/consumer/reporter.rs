//! How a processor that works on between calls gets into the stats and the health check.

use std::sync::Arc;
use std::time::Duration;

use super::tenure::{Stall, Tenure};

#[derive(Clone)]
pub struct Reporter(pub(super) Arc<Tenure>);

impl Reporter {
    /// How long a shard may make no progress before it counts as stalled.
    pub fn patience(&self) -> Duration {
        self.0.context.settings.stall_after
    }

    /// Logged once, and shown in the stats until the guard is dropped.
    pub fn stall(&self, reason: String) -> Stall {
        self.0.stall(reason)
    }

    pub fn count_dead_letter(&self) {
        self.0.count(|_, totals| totals.dead_letters += 1);
    }
}
