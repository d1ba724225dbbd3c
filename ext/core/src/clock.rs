//! The time of day. Intervals are measured with tokio's monotonic clock instead.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

#[derive(Clone, Copy, Debug, Default)]
pub enum Clock {
    #[default]
    System,
    /// Follows tokio's clock, paused or not, from the moment when it read `then`.
    Simulated { then: SystemTime, at: Instant },
}

impl Clock {
    pub fn starting_at(then: SystemTime) -> Self {
        Self::Simulated { then, at: Instant::now() }
    }

    pub fn now(&self) -> SystemTime {
        match self {
            Self::System => SystemTime::now(),
            Self::Simulated { then, at } => *then + at.elapsed(),
        }
    }
}

pub fn epoch_millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

pub fn from_epoch_millis(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis)
}
