//! Shards, and the hash space that they divide.

use std::ops::RangeInclusive;
use std::sync::Arc;

use md5::{Digest, Md5};

pub type ShardId = Arc<str>;
pub type HashRange = RangeInclusive<u128>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    pub id: ShardId,
    /// None for an original shard, one after a split, two after a merge.
    pub parents: Vec<ShardId>,
    pub hash_range: HashRange,
    /// Whether it still takes records.
    pub open: bool,
}

/// Where a partition key falls in the hash space.
pub fn hash_key(partition_key: impl AsRef<[u8]>) -> u128 {
    u128::from_be_bytes(Md5::digest(partition_key).into())
}
