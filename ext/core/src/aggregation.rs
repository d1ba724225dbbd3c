//! The KPL's format for many records in one: a magic number, a protobuf message, and its MD5.

use std::hash::Hash;

use bytes::Bytes;
use bytestring::ByteString;
use md5::{Digest, Md5};
use prost::{Message, length_delimiter_len};
use rustc_hash::FxHashMap;

use crate::{Entry, Record};

const MAGIC: [u8; 4] = [0xF3, 0x89, 0x9A, 0xC2];
const DIGEST_BYTES: usize = 16;

/// What an aggregate takes besides its members.
pub const ENVELOPE_BYTES: usize = MAGIC.len() + DIGEST_BYTES;

/// The tables hold strings. They are declared as bytes, which prost slices instead of copying.
#[derive(Message)]
struct Aggregate {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    partition_keys: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    explicit_hash_keys: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    members: Vec<Member>,
}

/// The format requires the first and last fields. As options, their absence can be told.
#[derive(Message)]
struct Member {
    #[prost(uint64, optional, tag = "1")]
    partition_key_index: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    explicit_hash_key_index: Option<u64>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    data: Option<Bytes>,
}

/// Whether a reader would try to unpack these bytes.
pub fn looks_packed(data: &[u8]) -> bool {
    data.len() > ENVELOPE_BYTES && data.starts_with(&MAGIC)
}

/// The most that an entry can add to an aggregate of fewer than two million members.
pub fn member_bytes_at_most(entry: &Entry) -> usize {
    const INDEX_FIELD: usize = 4;
    const LONGEST_HASH_KEY: usize = 39;
    let field = |bytes: usize| 1 + length_delimiter_len(bytes) + bytes;
    let (hash_key, indexes) = match entry.explicit_hash_key {
        Some(_) => (field(LONGEST_HASH_KEY), 2),
        None => (0, 1),
    };
    let member = indexes * INDEX_FIELD + field(entry.data.len());
    field(entry.partition_key.len()) + hash_key + field(member)
}

/// The data of one Kinesis record that carries all of these.
pub fn pack<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Bytes {
    let (mut partition_keys, mut hash_keys) = (Table::default(), Table::default());
    let member = |entry: &'a Entry| Member {
        partition_key_index: Some(
            partition_keys
                .index(entry.partition_key.as_str(), || entry.partition_key.as_bytes().clone()),
        ),
        explicit_hash_key_index: entry
            .explicit_hash_key
            .map(|key| hash_keys.index(key, || key.to_string().into())),
        data: Some(entry.data.clone()),
    };
    let members = entries.into_iter().map(member).collect();
    let aggregate = Aggregate {
        partition_keys: partition_keys.rows,
        explicit_hash_keys: hash_keys.rows,
        members,
    };

    let mut packed = Vec::with_capacity(ENVELOPE_BYTES + aggregate.encoded_len());
    packed.extend(MAGIC);
    aggregate.encode(&mut packed).expect("a Vec grows as needed");
    let digest = Md5::digest(&packed[MAGIC.len()..]);
    packed.extend(digest);
    packed.into()
}

/// Appends the members of an aggregate, as slices of it, or else the record as it is.
pub fn unpack(record: Record, into: &mut Vec<Record>) {
    let before = into.len();
    if append_members(&record, into).is_none() {
        into.truncate(before);
        into.push(record);
    }
}

fn append_members(outer: &Record, into: &mut Vec<Record>) -> Option<()> {
    let aggregate = decode(&outer.data).filter(|aggregate| !aggregate.members.is_empty())?;
    let partition_keys = as_text(aggregate.partition_keys)?;
    let hash_keys = as_text(aggregate.explicit_hash_keys)?;
    let row = |table: &[ByteString], index: u64| table.get(usize::try_from(index).ok()?).cloned();

    into.reserve(aggregate.members.len());
    for (place, member) in (0..).zip(aggregate.members) {
        into.push(Record {
            data: member.data?,
            partition_key: Some(row(&partition_keys, member.partition_key_index?)?),
            sequence_number: outer.sequence_number.clone(),
            arrival: outer.arrival,
            member_index: Some(place),
            explicit_hash_key: match member.explicit_hash_key_index {
                Some(index) => Some(row(&hash_keys, index)?),
                None => None,
            },
        });
    }
    Some(())
}

fn decode(data: &Bytes) -> Option<Aggregate> {
    if !looks_packed(data) {
        return None;
    }
    let digest_at = data.len() - DIGEST_BYTES;
    let message = data.slice(MAGIC.len()..digest_at);
    (Md5::digest(&message)[..] == data[digest_at..]).then(|| Aggregate::decode(message).ok())?
}

fn as_text(table: Vec<Bytes>) -> Option<Vec<ByteString>> {
    table.into_iter().map(|row| ByteString::from_utf8(row).ok()).collect()
}

/// Distinct values, in the order of their first use.
#[derive(Default)]
struct Table<K> {
    indexes: FxHashMap<K, u64>,
    rows: Vec<Bytes>,
}

impl<K: Hash + Eq> Table<K> {
    fn index(&mut self, key: K, row: impl FnOnce() -> Bytes) -> u64 {
        *self.indexes.entry(key).or_insert_with(|| {
            self.rows.push(row());
            self.rows.len() as u64 - 1
        })
    }
}
