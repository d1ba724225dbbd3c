//! Why a request was not acknowledged.

use std::error::Error;
use std::time::{Duration, SystemTime};
use std::{fmt, iter};

use hyper::header::RETRY_AFTER;
use hyper::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tracing::warn;

/// A mistaken header must not stop a shard for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// No connection could be made, so the endpoint has not seen the request.
    Refused,
    /// The connection broke, or what came back was not HTTP.
    Reset,
    Timeout,
    #[serde(untagged)]
    Status(u16),
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    pub retry_after: Duration,
    detail: String,
}

impl Failure {
    pub fn of_reply(status: StatusCode, headers: &HeaderMap) -> Self {
        let asked = headers.get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
        Self {
            kind: Kind::Status(status.as_u16()),
            retry_after: asked.unwrap_or_default().min(LONGEST_RETRY_AFTER),
            detail: String::new(),
        }
    }

    pub fn caused_by(kind: Kind, error: &(dyn Error + 'static)) -> Self {
        let root = iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self { kind, retry_after: Duration::ZERO, detail: root.to_string() }
    }
}

fn retry_after(text: &str) -> Option<Duration> {
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Refused => write!(out, "could not connect: {}", self.detail),
            Kind::Reset => write!(out, "the connection broke: {}", self.detail),
            Kind::Timeout => write!(out, "no reply in time"),
            Kind::Status(code @ (301..=303 | 307 | 308)) => {
                write!(out, "status {code}, and redirects are not followed")
            }
            Kind::Status(code) => write!(out, "status {code}"),
        }
    }
}

/// Logs failed requests, without a line for each during an outage.
pub struct Complaints {
    origin: Uri,
    /// When the last line was logged, and how many failures have come since.
    last: Mutex<Option<(Instant, u64)>>,
}

impl Complaints {
    pub fn new(origin: Uri) -> Self {
        Self { origin, last: Mutex::default() }
    }

    pub fn note(&self, shard: &str, failure: &Failure) {
        let mut last = self.last.lock();
        let others = match &mut *last {
            Some((logged, others)) if logged.elapsed() < BETWEEN_COMPLAINTS => return *others += 1,
            Some((_, others @ 1..)) => format!(" ({others} more since the last warning)"),
            _ => String::new(),
        };
        *last = Some((Instant::now(), 0));
        warn!("a request of {shard} to {} will be retried: {failure}{others}", self.origin);
    }
}
