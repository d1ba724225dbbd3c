//! The record object of the MultiLang protocol, which is also what `forward --format json`,
//! the dead-letter file and `tail --json` write.

use serde::Serialize;
use telekinesis_core::Record;
use telekinesis_core::clock::epoch_millis;

/// Appends one object. It names the shard if there is one.
pub fn write(out: &mut Vec<u8>, record: &Record, shard: Option<&str>) {
    write_open(out, record, shard);
    out.push(b'}');
}

pub fn write_array<'a>(
    out: &mut Vec<u8>,
    records: impl IntoIterator<Item = &'a Record>,
    shard: Option<&str>,
) {
    out.push(b'[');
    for (index, record) in records.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, record, shard);
    }
    out.push(b']');
}

/// Leaves the closing brace out, so that the caller can add a [`field`].
pub fn write_open(out: &mut Vec<u8>, record: &Record, shard: Option<&str>) {
    // Base64 and digits need no escaping, and they are most of the bytes.
    out.extend_from_slice(br#"{"action":"record","data":""#);
    base64_simd::STANDARD.encode_append(&record.data, out);
    out.extend_from_slice(br#"","sequenceNumber":""#);
    out.extend_from_slice(record.sequence_number.as_str().as_bytes());
    out.push(b'"');
    field(out, "subSequenceNumber", record.sub_sequence_number());
    field(out, "partitionKey", record.partition_key.as_deref());
    field(out, "approximateArrivalTimestamp", epoch_millis(record.arrival));
    if let Some(hash_key) = record.explicit_hash_key.as_deref() {
        field(out, "explicitHashKey", hash_key);
    }
    if let Some(shard) = shard {
        field(out, "shardId", shard);
    }
}

/// Adds a field to an object that is open and not empty.
#[inline]
pub fn field(out: &mut Vec<u8>, name: &'static str, value: impl Serialize) {
    out.extend_from_slice(b",\"");
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
    serde_json::to_writer(out, &value).expect("plain data serialises");
}
