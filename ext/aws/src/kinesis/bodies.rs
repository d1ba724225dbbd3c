//! The JSON of the two calls that carry the records, with no allocation for each record.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;

use base64_simd::STANDARD as BASE64;
use bytes::Bytes;
use bytestring::ByteString;
use serde::Deserialize;
use telekinesis_core::error::Result;
use telekinesis_core::stream_service::Page;
use telekinesis_core::{Entry, Record, SequenceNumber, ServiceError, Shard, ShardId};

use super::shapes::{self, required};
use crate::Settings;
use crate::error::unreadable;

/// The body of a `PutRecords` request.
pub fn put_records(settings: &Settings, entries: &[Entry]) -> Bytes {
    // A key that needs escapes may outgrow this.
    let room = |entry: &Entry| {
        let hash_key = entry.explicit_hash_key.map_or(0, |_| 60);
        BASE64.encoded_length(entry.data.len()) + entry.partition_key.len() + hash_key + 30
    };
    let room = entries.iter().map(room).sum::<usize>() + settings.stream.len() + 30;
    let mut body = Vec::with_capacity(room);
    write_put_records(&mut body, settings, entries).expect("writing to memory cannot fail");
    body.into()
}

/// Not through `Serialize`, which would copy the base64 and search it for characters to escape.
fn write_put_records(
    body: &mut Vec<u8>,
    settings: &Settings,
    entries: &[Entry],
) -> std::io::Result<()> {
    let field = if settings.stream_arn().is_some() { "StreamARN" } else { "StreamName" };
    write!(body, r#"{{"{field}":"#)?;
    serde_json::to_writer(&mut *body, &settings.stream)?;
    body.extend_from_slice(br#","Records":["#);
    for (index, entry) in entries.iter().enumerate() {
        if index > 0 {
            body.push(b',');
        }
        body.extend_from_slice(br#"{"Data":""#);
        BASE64.encode_append(&entry.data, body);
        body.extend_from_slice(br#"","PartitionKey":"#);
        serde_json::to_writer(&mut *body, &*entry.partition_key)?;
        if let Some(hash_key) = entry.explicit_hash_key {
            write!(body, r#","ExplicitHashKey":"{hash_key}""#)?;
        }
        body.push(b'}');
    }
    body.write_all(b"]}")
}

/// The outcomes in a `PutRecords` reply.
pub fn outcomes(body: &[u8], entries: usize) -> Result<Vec<Result<ShardId>>> {
    let PutReply { records } = serde_json::from_slice(body).map_err(unreadable)?;
    if records.len() != entries {
        return Err(unreadable(format_args!("{} results for {entries} records", records.len())));
    }
    let mut shards = BTreeMap::<&[u8], ShardId>::new();
    let outcomes = records.iter().map(|result| {
        let PutResult { sequence_number, shard_id, error_code, error_message } = result;
        if let Some(code) = error_code.as_ref().filter(|code| !code.is_empty()) {
            return Err(ServiceError::new(code, error_message.clone().unwrap_or_default()));
        }
        if !SequenceNumber::is_well_formed(bytes(sequence_number)) {
            return Err(unreadable("a result has neither an error nor a sequence number"));
        }
        let shard_id = &required(shard_id.as_ref(), "shard id")?.0;
        Ok(shards
            .entry(shard_id)
            .or_insert_with(|| String::from_utf8_lossy(shard_id).into())
            .clone())
    });
    Ok(outcomes.collect())
}

/// The page in a `GetRecords` reply. Its records share one buffer, which holds nothing else.
pub fn page(body: &[u8]) -> Result<Page> {
    let reply: GetReply = serde_json::from_slice(body).map_err(unreadable)?;
    let room = |record: &StoredRecord| {
        let texts = bytes(&record.partition_key).len() + record.sequence_number.0.len();
        BASE64.estimated_decoded_length(record.data.0.len()) + texts
    };
    let mut fields = Vec::with_capacity(reply.records.iter().map(room).sum());
    let mut data_lengths = Vec::with_capacity(reply.records.len());
    for record in &reply.records {
        let start = fields.len();
        BASE64.decode_append(&record.data.0, &mut fields).map_err(|_| unreadable("bad base64"))?;
        data_lengths.push(fields.len() - start);
        fields.extend_from_slice(bytes(&record.partition_key));
        fields.extend_from_slice(&record.sequence_number.0);
    }

    let mut fields = Bytes::from(fields);
    let mut records = Vec::with_capacity(reply.records.len());
    for (record, data_length) in reply.records.iter().zip(data_lengths) {
        let data = fields.split_to(data_length);
        let mut next_text = |like: &Text| text(fields.split_to(like.0.len()));
        records.push(Record {
            data,
            partition_key: record.partition_key.as_ref().map(&mut next_text).transpose()?,
            sequence_number: shapes::sequence_number(next_text(&record.sequence_number)?)?,
            arrival: shapes::time(record.approximate_arrival_timestamp.unwrap_or_default()),
            member_index: None,
            explicit_hash_key: None,
        });
    }
    let children = reply.child_shards.into_iter().flatten();
    Ok(Page {
        records,
        next: reply.next_shard_iterator,
        millis_behind_latest: reply.millis_behind_latest.unwrap_or_default() as u64,
        child_shards: children.map(ChildShard::into_shard).collect::<Result<_>>()?,
    })
}

/// A JSON string, borrowed unless it has escapes. As bytes it is scanned with SIMD and not checked
/// for UTF-8, which base64 has no need of.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, [u8]>);

fn bytes<'a>(text: &'a Option<Text>) -> &'a [u8] {
    text.as_ref().map_or(&[], |text| &text.0)
}

fn text(bytes: Bytes) -> Result<ByteString> {
    bytes.try_into().map_err(unreadable)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PutReply<'a> {
    #[serde(borrow)]
    records: Vec<PutResult<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PutResult<'a> {
    #[serde(borrow)]
    sequence_number: Option<Text<'a>>,
    shard_id: Option<Text<'a>>,
    error_code: Option<String>,
    error_message: Option<String>,
}

/// `Records` is required, so that a stray `{}` cannot pass for the end of a shard.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GetReply<'a> {
    #[serde(borrow)]
    records: Vec<StoredRecord<'a>>,
    next_shard_iterator: Option<String>,
    millis_behind_latest: Option<f64>,
    child_shards: Option<Vec<ChildShard>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StoredRecord<'a> {
    #[serde(borrow)]
    data: Text<'a>,
    partition_key: Option<Text<'a>>,
    sequence_number: Text<'a>,
    approximate_arrival_timestamp: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ChildShard {
    shard_id: ShardId,
    parent_shards: Vec<ShardId>,
    hash_key_range: HashKeyRange,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HashKeyRange {
    starting_hash_key: String,
    ending_hash_key: String,
}

impl ChildShard {
    fn into_shard(self) -> Result<Shard> {
        let HashKeyRange { starting_hash_key, ending_hash_key } = self.hash_key_range;
        let hash_range = shapes::hash_range(&starting_hash_key, &ending_hash_key)?;
        Ok(Shard { id: self.shard_id, parents: self.parent_shards, hash_range, open: true })
    }
}
