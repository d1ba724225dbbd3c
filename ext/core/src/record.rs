//! Records, as they are written and as they are read.

use std::cmp::Ordering;
use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;
use bytestring::ByteString;

/// A record on its way to a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub partition_key: ByteString,
    pub data: Bytes,
    pub explicit_hash_key: Option<u128>,
}

impl Entry {
    /// The bytes that Kinesis counts against its limits.
    pub fn size(&self) -> usize {
        self.partition_key.len() + self.data.len()
    }

    pub fn hash_key(&self) -> u128 {
        self.explicit_hash_key
            .unwrap_or_else(|| crate::shard::hash_key(self.partition_key.as_bytes()))
    }
}

/// A record read from a shard. Its fields may share one buffer with the rest of its page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub data: Bytes,
    pub partition_key: Option<ByteString>,
    pub sequence_number: SequenceNumber,
    pub arrival: SystemTime,
    /// Its place in the aggregate that it was unpacked from, if any.
    pub member_index: Option<u32>,
    /// Only the members of an aggregate keep theirs.
    pub explicit_hash_key: Option<ByteString>,
}

impl Record {
    pub fn sub_sequence_number(&self) -> u64 {
        self.member_index.map_or(0, u64::from)
    }
}

/// A decimal number of up to 129 digits. It compares by value but keeps the service's spelling,
/// since some emulators pad it with zeros and expect it back that way.
#[derive(Clone, Debug)]
pub struct SequenceNumber(ByteString);

impl SequenceNumber {
    pub fn parse(text: impl Into<ByteString>) -> Option<Self> {
        let text = text.into();
        Self::is_well_formed(text.as_bytes()).then_some(Self(text))
    }

    pub fn is_well_formed(text: &[u8]) -> bool {
        // No early exit, so that the loop is vectorised.
        text.iter().fold(!text.is_empty(), |digits, byte| digits & byte.is_ascii_digit())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn magnitude(&self) -> (usize, &str) {
        let digits = self.0.trim_start_matches('0');
        (digits.len(), digits)
    }
}

impl Ord for SequenceNumber {
    fn cmp(&self, other: &Self) -> Ordering {
        self.magnitude().cmp(&other.magnitude())
    }
}

impl PartialOrd for SequenceNumber {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SequenceNumber {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for SequenceNumber {}

impl fmt::Display for SequenceNumber {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
