//! The pauses between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Jittered pauses that double from about `first` and never exceed `longest`.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    pub fn new(first: Duration, longest: Duration, seed: u64) -> Self {
        // The jitter adds up to the whole delay again, hence the halves.
        let pauses = ExponentialBuilder::new()
            .with_min_delay(first.min(longest) / 2)
            .with_max_delay(longest / 2)
            .with_jitter()
            .with_jitter_seed(seed)
            .without_max_times();
        Self(pauses.build())
    }

    pub fn next_pause(&mut self) -> Duration {
        self.0.next().expect("the pauses have no end")
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }
}
