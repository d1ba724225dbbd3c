//! The lines that pass between the host and a child.

use serde::Deserialize;
use telekinesis_core::Record;
use telekinesis_core::consumer::{Assignment, Batch};

use crate::record_json::{self, field};

/// What the child's library understands.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Dialect {
    /// The daemons of KCL 2 and 3.
    #[serde(rename = "2")]
    Current,
    /// The daemon of KCL 1, which has one `shutdown` action with a reason.
    #[serde(rename = "1")]
    First,
    /// As `First`, for a library that takes only strings in a record.
    #[serde(rename = "crystal")]
    Crystal,
}

pub enum Action {
    Initialize,
    ProcessRecords(Batch),
    ShardEnded,
    LeaseLost,
    ShutdownRequested,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Message {
    Status { response_for: Option<String> },
    Checkpoint(CheckpointRequest),
}

/// The values are checked later: a request that went unanswered would hang the child.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckpointRequest {
    #[serde(default)]
    sequence_number: serde_json::Value,
    /// What the earliest libraries call the sequence number.
    #[serde(default)]
    checkpoint: serde_json::Value,
    #[serde(default)]
    pub sub_sequence_number: serde_json::Value,
}

/// Under the names of the KCL's exceptions.
#[derive(Clone, Copy, serde::Serialize)]
pub enum Refusal {
    #[serde(rename = "ShutdownException")]
    LeaseLost,
    #[serde(rename = "InvalidStateException")]
    WrongMoment,
    #[serde(rename = "IllegalArgumentException")]
    WrongPosition,
}

impl CheckpointRequest {
    pub fn sequence_number(&self) -> &serde_json::Value {
        if self.sequence_number.is_null() { &self.checkpoint } else { &self.sequence_number }
    }
}

impl Dialect {
    pub fn name(self, action: &Action) -> &'static str {
        match action {
            Action::Initialize => "initialize",
            Action::ProcessRecords(_) => "processRecords",
            Action::ShutdownRequested => "shutdownRequested",
            Action::ShardEnded | Action::LeaseLost if self != Self::Current => "shutdown",
            Action::ShardEnded => "shardEnded",
            Action::LeaseLost => "leaseLost",
        }
    }

    /// The whole line, or for a batch, as far as its first record.
    pub fn write_action(self, out: &mut Vec<u8>, action: &Action, assignment: &Assignment) {
        open(out, self.name(action));
        match action {
            Action::Initialize => {
                field(out, "shardId", &*assignment.shard);
                field(out, "sequenceNumber", assignment.resumes_from.as_str());
                field(out, "subSequenceNumber", assignment.resumes_from.sub_sequence_number());
            }
            Action::ProcessRecords(batch) => {
                field(out, "millisBehindLatest", batch.millis_behind_latest);
                return out.extend_from_slice(br#","records":["#);
            }
            _ if self == Self::Current => {}
            Action::ShardEnded => field(out, "reason", "TERMINATE"),
            Action::LeaseLost => field(out, "reason", "ZOMBIE"),
            Action::ShutdownRequested => field(out, "reason", "REQUESTED"),
        }
        out.extend_from_slice(b"}\n");
    }

    /// Writes records from `next` on until `out` is `full`. Returns where to go on, if anywhere.
    pub fn write_records(
        self,
        out: &mut Vec<u8>,
        records: &[Record],
        next: usize,
        full: usize,
    ) -> Option<usize> {
        for (index, record) in records.iter().enumerate().skip(next) {
            if out.len() >= full {
                return Some(index);
            }
            if index > 0 {
                out.push(b',');
            }
            match self {
                Self::Crystal => record_json::write_strings(out, record),
                Self::Current | Self::First => record_json::write(out, record, None),
            }
        }
        out.extend_from_slice(b"]}\n");
        None
    }

    pub fn reply(self, request: &CheckpointRequest, refusal: Option<Refusal>) -> Vec<u8> {
        let mut out = Vec::new();
        open(&mut out, "checkpoint");
        field(&mut out, "sequenceNumber", request.sequence_number());
        field(&mut out, "subSequenceNumber", &request.sub_sequence_number);
        if self != Self::Current {
            field(&mut out, "checkpoint", request.sequence_number().as_str().unwrap_or_default());
        }
        // Crystal's library takes even a null for an error.
        if self != Self::Crystal || refusal.is_some() {
            field(&mut out, "error", refusal);
        }
        out.extend_from_slice(b"}\n");
        out
    }
}

fn open(out: &mut Vec<u8>, action: &str) {
    out.extend_from_slice(format!(r#"{{"action":"{action}""#).as_bytes());
}
