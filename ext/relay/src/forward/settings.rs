//! What a forwarder is told. The command line holds the defaults.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use telekinesis_core::seconds;

use super::failure::Kind;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Body,
    pub connections: NonZero<usize>,
    /// Whether one key's records may be in several requests at once.
    pub unordered: bool,
    /// For connecting, and again for a request and its reply.
    #[serde(with = "seconds")]
    pub timeout: Duration,
    pub dead_letter: Option<DeadLetter>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// One record's data.
    Raw,
    /// One record object.
    Json,
    /// An array of up to this many record objects.
    Batch(NonZero<usize>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeadLetter {
    pub path: PathBuf,
    pub give_up_on: Vec<Kind>,
    pub max_attempts: Option<u64>,
}

impl Settings {
    pub fn records_per_request(&self) -> usize {
        match self.body {
            Body::Raw | Body::Json => 1,
            Body::Batch(most) => most.get(),
        }
    }

    pub fn gives_up(&self, kind: Kind, attempts: u64) -> bool {
        self.dead_letter.as_ref().is_some_and(|policy| {
            policy.give_up_on.contains(&kind) || policy.max_attempts.is_some_and(|n| attempts >= n)
        })
    }
}
