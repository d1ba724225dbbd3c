//! A lease as a DynamoDB item: the KCL's attributes, and ours (format version 1).

use std::time::SystemTime;

use super::{Checkpoint, Lease};
use crate::clock::{epoch_millis, from_epoch_millis};
use crate::lease_store::{Attribute, Item, KEY};
use crate::{Shard, ShardId};

pub const CHECKPOINT: &str = "checkpoint";
pub const CHECKPOINT_OWNER: &str = "checkpointOwner";
pub const CHILDREN: &str = "childShardIds";
pub const COUNTER: &str = "leaseCounter";
pub const OWNER: &str = "leaseOwner";
pub const OWNER_SWITCHES: &str = "ownerSwitchesSinceCheckpoint";
pub const PENDING_CHECKPOINT: [&str; 3] =
    ["pendingCheckpoint", "pendingCheckpointSubSequenceNumber", "pendingCheckpointState"];
const ENDING_HASH_KEY: &str = "endingHashKey";
const ENTITY_TYPE: &str = "entityType";
const PARENTS: &str = "parentShardId";
const STARTING_HASH_KEY: &str = "startingHashKey";
const SUB_SEQUENCE_NUMBER: &str = "checkpointSubSequenceNumber";

pub const REQUESTED_BY: &str = "telekinesisRequestedBy";
pub const RESET_TO: &str = "telekinesisResetTo";
pub const SESSION: &str = "telekinesisSession";
/// The counter as of our last write. A Java worker leaves it behind, which voids the session.
pub const SESSION_COUNTER: &str = "telekinesisCounter";
pub const START_TIME: &str = "telekinesisStartTime";
pub const STREAM: &str = "telekinesisStream";

/// The attributes that place a lease in its stream, which a reset replaces.
pub const POSITION: [&str; 8] = [
    CHECKPOINT,
    SUB_SEQUENCE_NUMBER,
    OWNER_SWITCHES,
    START_TIME,
    STREAM,
    PARENTS,
    STARTING_HASH_KEY,
    ENDING_HASH_KEY,
];

/// Ok(None) for an item that is not a lease, such as KCL 3.5's leader. An error gives the key of a
/// lease that cannot be read: passing over it would lose its shard.
pub fn decode(item: &Item) -> Result<Option<Lease>, String> {
    let is_lease = |key: &&str| match text(item, ENTITY_TYPE) {
        Some(kind) => kind == "LEASE",
        None => item.contains_key(COUNTER) || key.starts_with("shardId-"),
    };
    let Some(key) = text(item, KEY).filter(is_lease) else {
        return Ok(None);
    };
    decode_lease(key, item).map(Some).ok_or_else(|| key.to_owned())
}

fn decode_lease(key: &str, item: &Item) -> Option<Lease> {
    let owned = |name| text(item, name).map(str::to_owned);
    let counter = integer(item, COUNTER)?;
    let sub_sequence_number = integer(item, SUB_SEQUENCE_NUMBER).unwrap_or(0);
    Some(Lease {
        shard: key.into(),
        parents: match item.get(PARENTS) {
            Some(Attribute::StringSet(parents)) => parents.iter().map(|id| id[..].into()).collect(),
            _ => Vec::new(),
        },
        checkpoint: Checkpoint::parse(text(item, CHECKPOINT)?, sub_sequence_number)?,
        start_time: integer(item, START_TIME).map(from_epoch_millis),
        counter,
        owner: owned(OWNER),
        owner_switches: integer(item, OWNER_SWITCHES).unwrap_or(0),
        session: owned(SESSION).filter(|_| integer(item, SESSION_COUNTER) == Some(counter)),
        requested_by: owned(REQUESTED_BY),
        stream: owned(STREAM),
        reset_to: owned(RESET_TO),
    })
}

/// A new lease, with no owner.
pub fn encode(
    shard: &Shard,
    at: &Checkpoint,
    start: Option<SystemTime>,
    stream: &str,
    counter: u64,
) -> Item {
    let attributes = [
        (KEY, string(&shard.id)),
        (COUNTER, number(counter)),
        (OWNER_SWITCHES, number(0)),
        (STARTING_HASH_KEY, string(&shard.hash_range.start().to_string())),
        (ENDING_HASH_KEY, string(&shard.hash_range.end().to_string())),
        (STREAM, string(stream)),
    ];
    attributes
        .into_iter()
        .chain(checkpoint(at))
        .chain(start.map(start_time))
        .chain(shard_ids(&shard.parents).map(|parents| (PARENTS, parents)))
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

pub fn checkpoint(at: &Checkpoint) -> [(&'static str, Attribute); 2] {
    [(CHECKPOINT, string(at.as_str())), (SUB_SEQUENCE_NUMBER, number(at.sub_sequence_number()))]
}

pub fn start_time(time: SystemTime) -> (&'static str, Attribute) {
    (START_TIME, number(epoch_millis(time)))
}

/// None for no shards, since DynamoDB refuses an empty set.
pub fn shard_ids(ids: &[ShardId]) -> Option<Attribute> {
    (!ids.is_empty()).then(|| Attribute::StringSet(ids.iter().map(|id| id.to_string()).collect()))
}

pub fn string(text: &str) -> Attribute {
    Attribute::String(text.to_owned())
}

pub fn number(value: u64) -> Attribute {
    Attribute::Number(value.to_string())
}

pub fn text<'a>(item: &'a Item, name: &str) -> Option<&'a str> {
    match item.get(name)? {
        Attribute::String(text) => Some(text),
        _ => None,
    }
}

fn integer(item: &Item, name: &str) -> Option<u64> {
    match item.get(name)? {
        Attribute::Number(digits) => digits.parse().ok(),
        _ => None,
    }
}
