//! A rate limit that allows a burst of one second's worth.

use std::time::{SystemTime, UNIX_EPOCH};

pub struct Bucket {
    per_second: f64,
    tokens: f64,
    filled_at: SystemTime,
}

impl Bucket {
    pub fn new(per_second: usize) -> Self {
        Self { per_second: per_second as f64, tokens: 0.0, filled_at: UNIX_EPOCH }
    }

    /// A full bucket allows any amount, and goes into debt for it.
    pub fn allows(&mut self, amount: usize, now: SystemTime) -> bool {
        let elapsed = now.duration_since(self.filled_at).unwrap_or_default();
        self.tokens = self.per_second.min(self.tokens + elapsed.as_secs_f64() * self.per_second);
        self.filled_at = now;
        self.tokens >= self.per_second.min(amount as f64)
    }

    pub fn take(&mut self, amount: usize) {
        self.tokens -= amount as f64;
    }
}
