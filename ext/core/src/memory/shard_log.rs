//! One shard's records, and its share of the throughput.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use bytestring::ByteString;
use tokio::sync::Notify;

use super::bucket::Bucket;
use super::position::{Position, SEQUENCE_DIGITS};
use crate::{Entry, Record, SequenceNumber, Shard};

pub const MIB: usize = 1 << 20;
const MAX_PAGE_BYTES: usize = 10 * MIB;

pub struct ShardLog {
    pub shard: Shard,
    pub children: Vec<Shard>,
    pub closed_at: Option<SystemTime>,
    pub records: VecDeque<Stored>,
    /// Wakes the shard's subscriptions.
    pub changed: Arc<Notify>,
    written_records: Bucket,
    written_bytes: Bucket,
    read_calls: Bucket,
    read_bytes: Bucket,
}

pub struct Stored {
    pub ordinal: u64,
    pub arrival: SystemTime,
    /// The sequence number, the key and the data. A copy, so that no writer's buffer stays pinned.
    fields: Bytes,
    data_start: usize,
}

impl ShardLog {
    pub fn new(shard: Shard) -> Self {
        Self {
            shard,
            children: Vec::new(),
            closed_at: None,
            records: VecDeque::new(),
            changed: Arc::default(),
            written_records: Bucket::new(1000),
            written_bytes: Bucket::new(MIB),
            read_calls: Bucket::new(5),
            read_bytes: Bucket::new(2 * MIB),
        }
    }

    pub fn append(&mut self, entry: &Entry, at: Position, arrival: SystemTime) -> SequenceNumber {
        let key = entry.partition_key.as_bytes();
        let fields = [&at.digits()[..], key, &entry.data].concat().into();
        let data_start = SEQUENCE_DIGITS + key.len();
        let stored = Stored { ordinal: at.ordinal, arrival, fields, data_start };
        let sequence_number = stored.sequence_number();
        self.records.push_back(stored);
        self.changed.notify_waiters();
        sequence_number
    }

    /// The records that follow the ordinal and fit in a page, and the first one left over.
    pub fn read(&self, after: u64, limit: usize) -> (Vec<&Stored>, Option<&Stored>) {
        let start = self.records.partition_point(|stored| stored.ordinal <= after);
        let mut bytes = 0;
        let fits = |stored: &&Stored| {
            bytes += stored.size();
            bytes <= MAX_PAGE_BYTES || bytes == stored.size()
        };
        let page: Vec<_> = self.records.range(start..).take(limit).take_while(fits).collect();
        let unread = self.records.get(start + page.len());
        (page, unread)
    }

    pub fn admit_write(&mut self, bytes: usize, now: SystemTime) -> bool {
        let admitted = self.written_records.allows(1, now) && self.written_bytes.allows(bytes, now);
        if admitted {
            self.written_records.take(1);
            self.written_bytes.take(bytes);
        }
        admitted
    }

    /// A page of any size is admitted, and delays the next one.
    pub fn admit_read(&mut self, bytes: usize, now: SystemTime) -> bool {
        let admitted = self.read_calls.allows(1, now) && self.read_bytes.allows(0, now);
        if admitted {
            self.read_calls.take(1);
            self.read_bytes.take(bytes);
        }
        admitted
    }
}

impl Stored {
    pub fn to_record(&self) -> Record {
        Record {
            data: self.fields.slice(self.data_start..),
            partition_key: Some(self.text(SEQUENCE_DIGITS..self.data_start)),
            sequence_number: self.sequence_number(),
            arrival: self.arrival,
            member_index: None,
            explicit_hash_key: None,
        }
    }

    fn size(&self) -> usize {
        self.fields.len() - SEQUENCE_DIGITS
    }

    fn sequence_number(&self) -> SequenceNumber {
        SequenceNumber::parse(self.text(0..SEQUENCE_DIGITS)).expect("it was stored as digits")
    }

    fn text(&self, range: std::ops::Range<usize>) -> ByteString {
        self.fields.slice(range).try_into().expect("it was stored as text")
    }
}
