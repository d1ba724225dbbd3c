//! A record at each stage between `put` and its end.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::sync::Arc;

use bytes::Bytes;

use super::MIB;
use crate::error::code;
use crate::{Entry, ServiceError};

const MAX_KEY_CHARACTERS: usize = 256;
const MAX_RECORD_BYTES: usize = 10 * MIB;

/// A record that the caller still owns.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub key: &'a [u8],
    pub data: &'a [u8],
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// Who put the record, and so must hear if it is given up.
    pub caller: u64,
    /// Comes back with the record. Ruby keeps the value's encoding here.
    pub tag: u32,
}

/// Why no stream can take a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsendable {
    #[error("the partition key is nil or empty")]
    EmptyKey,
    #[error("the partition key is not valid UTF-8")]
    KeyNotText,
    #[error("the partition key has {0} characters; Kinesis takes at most {MAX_KEY_CHARACTERS}")]
    LongKey(usize),
    #[error("the key and value have {0} bytes; Kinesis takes at most {MAX_RECORD_BYTES} (10 MiB)")]
    TooLarge(usize),
}

impl From<Unsendable> for ServiceError {
    fn from(reason: Unsendable) -> Self {
        Self::new(code::VALIDATION, reason.to_string())
    }
}

impl<'a> Offer<'a> {
    #[inline]
    pub fn size(&self) -> usize {
        self.key.len() + self.data.len()
    }

    /// The key as text, if the record can be sent.
    #[inline]
    pub fn check(&self) -> Result<&'a str, Unsendable> {
        let key = str::from_utf8(self.key).map_err(|_| Unsendable::KeyNotText)?;
        if key.is_empty() {
            Err(Unsendable::EmptyKey)
        } else if key.len() > MAX_KEY_CHARACTERS && key.chars().count() > MAX_KEY_CHARACTERS {
            Err(Unsendable::LongKey(key.chars().count()))
        } else if self.size() > MAX_RECORD_BYTES {
            Err(Unsendable::TooLarge(self.size()))
        } else {
            Ok(key)
        }
    }
}

/// A record that the producer answers for.
#[derive(Clone, Debug)]
pub struct Accepted {
    /// Counts from zero, in the order of acceptance.
    pub id: u64,
    pub origin: Origin,
    pub(super) key_then_data: Bytes,
    pub(super) key_len: usize,
}

impl Accepted {
    pub fn contents(&self) -> Offer<'_> {
        let (key, data) = self.key_then_data.split_at(self.key_len);
        Offer { key, data, origin: self.origin }
    }

    pub(super) fn size(&self) -> usize {
        self.key_then_data.len()
    }

    pub(super) fn to_entry(&self) -> Entry {
        let key = self.key_then_data.slice(..self.key_len);
        Entry {
            partition_key: key.try_into().expect("the key was checked on its way in"),
            data: self.key_then_data.slice(self.key_len..),
            explicit_hash_key: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failed {
    pub record: Accepted,
    pub error: Arc<ServiceError>,
}

/// One call of a failure handler. It has at least one record.
#[derive(Clone, Debug)]
pub struct Notice {
    pub kind: NoticeKind,
    pub records: Vec<Failed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    /// These were given up, each for its own reason.
    RecordsFailed,
    /// These were given up because their request failed.
    RequestFailed,
    /// Their request failed, and they will be sent again.
    Retrying,
}

/// An amount of records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub records: usize,
    pub bytes: usize,
}

impl Load {
    pub fn one(bytes: usize) -> Self {
        Self { records: 1, bytes }
    }

    /// Whether either measure has come to its limit.
    pub(super) fn reaches(self, limit: Self) -> bool {
        self.records >= limit.records || self.bytes >= limit.bytes
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { records: self.records + other.records, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { records: self.records - other.records, bytes: self.bytes - other.bytes }
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
