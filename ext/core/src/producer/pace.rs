//! How fast to send to a shard that has throttled.
//!
//! Traffic is measured as a cost: the seconds of a shard's capacity that it takes. The rate starts
//! at the whole capacity, rises steadily with success, and falls in proportion to what is refused.
//! It comes to rest a little above what the shard takes, so the shard is never idle, and producers
//! that share a shard come to equal shares.

use std::time::Duration;

use tokio::time::Instant;

use super::MIB;

const SHARD_RECORDS_A_SECOND: f64 = 1000.0;

/// The seconds of traffic that are sent at once.
const TICK: Duration = Duration::from_millis(100);
/// How much of a delay is made up for afterwards.
const MOST_CATCH_UP: Duration = Duration::from_millis(400);

/// Alone on a shard, a producer has about `RISE / FALL` of its traffic refused.
const RISE: f64 = 0.2;
const FALL: f64 = 1.5;
/// One reply counts for at most these seconds of traffic, or one large record would swing the rate.
const LONGEST_STEP: f64 = 0.15;
const LOWEST_RATE: f64 = 0.02;

/// After this long and this many replies with no throttling, the rate climbs until it is lifted.
const CALM: (Duration, u32) = (Duration::from_millis(1500), 10);
const CLIMB: f64 = 1.25;
const LIFTED_AT: f64 = 8.0;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(30);

/// What a stalled shard is offered in each retry interval.
const STALLED_COST: f64 = 0.5;

/// The cost of one Kinesis record.
pub fn cost(bytes: usize) -> f64 {
    (bytes as f64 / MIB as f64).max(1.0 / SHARD_RECORDS_A_SECOND)
}

/// The costs that one reply reports for one shard.
#[derive(Clone, Copy, Default)]
pub struct Feedback {
    pub written: f64,
    pub throttled: f64,
}

pub struct Pace {
    /// How many shards' capacity it stands for.
    shards: f64,
    retry_interval: Duration,
    rate: f64,
    opens_at: Instant,
    began_at: Instant,
    written_at: Instant,
    throttled_at: Instant,
    calm_replies: u32,
    /// The shard takes nothing, so no rate is right. Records get their retries at the usual
    /// interval instead, and those that are to be given up do not wait for hours.
    stalled: bool,
}

impl Pace {
    pub fn new(shards: usize, retry_interval: Duration, now: Instant) -> Self {
        Self {
            shards: shards as f64,
            retry_interval,
            rate: 1.0,
            opens_at: now + TICK,
            began_at: now,
            written_at: now,
            throttled_at: now,
            calm_replies: 0,
            stalled: false,
        }
    }

    pub fn opens_at(&self) -> Instant {
        self.opens_at
    }

    pub fn is_stalled(&self) -> bool {
        self.stalled
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.rate >= LIFTED_AT || now >= self.throttled_at.max(self.opens_at) + FORGOTTEN_AFTER
    }

    /// The cost that may be sent now. The last record may overshoot it.
    pub fn allowance(&self, now: Instant) -> f64 {
        if now < self.opens_at {
            0.0
        } else if self.stalled {
            STALLED_COST
        } else {
            let time = TICK + (now - self.opens_at).min(MOST_CATCH_UP);
            self.rate * self.shards * time.as_secs_f64()
        }
    }

    pub fn spend(&mut self, cost: f64, now: Instant) {
        self.opens_at = if self.stalled {
            now + self.retry_interval.mul_f64((cost / STALLED_COST).min(1.0))
        } else {
            let seconds = (cost / (self.rate * self.shards)).min(cost.max(1.0));
            now - (now - self.opens_at).min(MOST_CATCH_UP) + Duration::from_secs_f64(seconds)
        };
    }

    pub fn hear(&mut self, feedback: Feedback, sent_at: Instant, now: Instant) {
        let Feedback { written, throttled } = feedback;
        if throttled > 0.0 {
            (self.throttled_at, self.calm_replies) = (now, 0);
        } else {
            self.calm_replies += 1;
        }
        if written > 0.0 {
            if self.stalled {
                *self = Self::new(self.shards as usize, self.retry_interval, now);
            }
            self.written_at = now;
        }
        self.stalled = now >= self.written_at + 2 * self.retry_interval;
        // What was sent before pacing began says nothing about the rate.
        if sent_at <= self.began_at {
            return;
        }
        let total = written + throttled;
        let step = (total / (self.rate * self.shards)).min(LONGEST_STEP);
        self.rate += step * (RISE * written - FALL * self.rate * throttled) / total;
        self.rate = self.rate.max(LOWEST_RATE);
        if now >= self.throttled_at + CALM.0 && self.calm_replies >= CALM.1 {
            self.rate *= CLIMB;
        }
    }
}
