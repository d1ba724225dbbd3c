//! How far a shard has been processed.

use std::fmt;

use crate::{Record, SequenceNumber};

/// One record's place in its shard. The members of an aggregate differ only in the second field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub sequence_number: SequenceNumber,
    pub sub_sequence_number: u64,
}

impl Position {
    pub fn parse(sequence_number: &str, sub_sequence_number: u64) -> Option<Self> {
        let sequence_number = SequenceNumber::parse(sequence_number)?;
        Some(Self { sequence_number, sub_sequence_number })
    }

    /// A copy, which does not keep the record's page in memory.
    pub fn of(record: &Record) -> Self {
        Self::parse(record.sequence_number.as_str(), record.sub_sequence_number())
            .expect("it was a sequence number already")
    }

    pub fn covers(&self, record: &Record) -> bool {
        (&record.sequence_number, record.sub_sequence_number())
            <= (&self.sequence_number, self.sub_sequence_number)
    }
}

/// In the KCL's order: a checkpoint only ever moves down this list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checkpoint {
    AtTimestamp,
    TrimHorizon,
    Latest,
    After(Position),
    ShardEnd,
}

impl Checkpoint {
    pub fn parse(text: &str, sub_sequence_number: u64) -> Option<Self> {
        [Self::AtTimestamp, Self::TrimHorizon, Self::Latest, Self::ShardEnd]
            .into_iter()
            .find(|sentinel| sentinel.as_str() == text)
            .or_else(|| Position::parse(text, sub_sequence_number).map(Self::After))
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::AtTimestamp => "AT_TIMESTAMP",
            Self::TrimHorizon => "TRIM_HORIZON",
            Self::Latest => "LATEST",
            Self::After(position) => position.sequence_number.as_str(),
            Self::ShardEnd => "SHARD_END",
        }
    }

    pub fn position(&self) -> Option<&Position> {
        match self {
            Self::After(position) => Some(position),
            _ => None,
        }
    }

    pub fn sub_sequence_number(&self) -> u64 {
        self.position().map_or(0, |position| position.sub_sequence_number)
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.as_str())
    }
}
