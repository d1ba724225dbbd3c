//! A place in a shard, and its two spellings: sequence number and iterator.

use std::time::{Duration, SystemTime};

use super::refusal;
use crate::clock::{epoch_millis, from_epoch_millis};
use crate::error::{Result, code};

pub const SEQUENCE_DIGITS: usize = 56;
const ITERATOR_LIFE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Counts through the whole stream. Records take the even numbers and readers stand on the odd
    /// ones between, so a continuation works both as "at" and as "after", as it does in Kinesis.
    pub ordinal: u64,
    /// Tells this stream from every other, even an earlier one of its name.
    pub incarnation: u64,
    pub shard: u64,
}

impl Position {
    /// "49", then each field in 18 digits.
    pub fn digits(self) -> [u8; SEQUENCE_DIGITS] {
        let mut digits = [b'0'; SEQUENCE_DIGITS];
        digits[..2].copy_from_slice(b"49");
        let fields = [self.ordinal, self.incarnation, self.shard];
        for (places, mut value) in digits[2..].chunks_mut(18).zip(fields) {
            for place in places.iter_mut().rev() {
                if value == 0 {
                    break;
                }
                *place += (value % 10) as u8;
                value /= 10;
            }
        }
        digits
    }

    pub fn sequence_number(self) -> String {
        String::from_utf8_lossy(&self.digits()).into_owned()
    }

    pub fn from_sequence_number(text: &str) -> Option<Self> {
        let fields = text.strip_prefix("49").filter(|_| text.len() == SEQUENCE_DIGITS)?;
        let field = |index: usize| fields.get(index * 18..index * 18 + 18)?.parse().ok();
        Some(Self { ordinal: field(0)?, incarnation: field(1)?, shard: field(2)? })
    }

    pub fn iterator(self, now: SystemTime) -> String {
        format!("{}@{}", self.sequence_number(), epoch_millis(now))
    }

    pub fn from_iterator(iterator: &str, now: SystemTime) -> Result<Self> {
        let (position, issued) = iterator
            .split_once('@')
            .and_then(|(at, issued)| Some((Self::from_sequence_number(at)?, issued.parse().ok()?)))
            .ok_or_else(|| refusal(code::INVALID_ARGUMENT, "Invalid ShardIterator."))?;
        if now > from_epoch_millis(issued) + ITERATOR_LIFE {
            return Err(refusal(code::EXPIRED_ITERATOR, "The iterator is over five minutes old."));
        }
        Ok(position)
    }
}
