//! The record object of the MultiLang protocol, which is also what `forward --format json`,
//! the dead-letter file and `tail --json` write.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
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
    write_start(out, record);
    field(out, "subSequenceNumber", record.sub_sequence_number());
    write_key(out, record.partition_key.as_deref());
    field(out, "approximateArrivalTimestamp", epoch_millis(record.arrival));
    if let Some(hash_key) = record.explicit_hash_key.as_deref() {
        field(out, "explicitHashKey", hash_key);
    }
    if let Some(shard) = shard {
        field(out, "shardId", shard);
    }
}

/// Only the fields that are strings, which is all that the first MultiLangDaemon sent.
pub fn write_strings(out: &mut Vec<u8>, record: &Record) {
    write_start(out, record);
    write_key(out, Some(record.partition_key.as_deref().unwrap_or_default()));
    out.push(b'}');
}

fn write_start(out: &mut Vec<u8>, record: &Record) {
    // Base64 and digits need no escaping, and they are most of the bytes.
    out.extend_from_slice(br#"{"action":"record","data":""#);
    base64_simd::STANDARD.encode_append(&record.data, out);
    out.extend_from_slice(br#"","sequenceNumber":""#);
    out.extend_from_slice(record.sequence_number.as_str().as_bytes());
    out.push(b'"');
}

/// Escapes Unicode's line breaks too, at which some readers of lines would cut the object.
fn write_key(out: &mut Vec<u8>, key: Option<&str>) {
    let start = out.len();
    field(out, "partitionKey", key);
    if key.is_some_and(|key| !key.is_ascii()) {
        let text = String::from_utf8(out.split_off(start)).expect("JSON is UTF-8");
        let text = text.replace('\u{2028}', r"\u2028").replace('\u{2029}', r"\u2029");
        out.extend_from_slice(text.as_bytes());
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

/// At least the size of the record's object, with its shard's name, and not much more.
pub fn size_hint(record: &Record) -> usize {
    const NAMES_AND_NUMBERS: usize = 260;
    const LONGEST_ESCAPE: usize = r"\u0000".len();
    let key = record.partition_key.as_ref().map_or(0, |key| key.len());
    let sequence_number = record.sequence_number.as_str().len();
    record.data.len().div_ceil(3) * 4 + key * LONGEST_ESCAPE + sequence_number + NAMES_AND_NUMBERS
}

/// The keys of an object that has been read.
pub struct Keys<'a> {
    pub key: Option<Cow<'a, str>>,
    pub explicit_hash_key: Option<u128>,
}

/// Reads what is needed to send the record again. Its data replaces the contents of `data`.
pub fn read<'a>(object: &'a [u8], data: &mut Vec<u8>) -> Result<Keys<'a>, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", expecting = "a record object")]
    struct Fields<'a> {
        #[serde(borrow, alias = "Data")]
        data: Text<'a>,
        #[serde(borrow, alias = "PartitionKey")]
        partition_key: Option<Text<'a>>,
        #[serde(borrow, alias = "ExplicitHashKey")]
        explicit_hash_key: Option<Text<'a>>,
    }

    // Serde would take an array for the fields in their order.
    if object.trim_ascii_start().starts_with(b"[") {
        return Err("it is a JSON array, not an object".into());
    }
    let fields: Fields = serde_json::from_slice(object).map_err(|error| explain(&error))?;
    data.clear();
    let decoded = base64_simd::STANDARD.decode_append(&*fields.data.0, data);
    decoded.map_err(|_| "its data is not Base64")?;
    let hash_key = fields.explicit_hash_key.map(|Text(digits)| digits.parse()).transpose();
    Ok(Keys {
        key: fields.partition_key.map(|Text(key)| key),
        explicit_hash_key: hash_key.map_err(|_| "its explicitHashKey is not a 128-bit number")?,
    })
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// For JSON that is one line of many, where serde's "line 1" would mislead.
pub fn explain(error: &serde_json::Error) -> String {
    let kind = if error.is_data() { "it is not the JSON expected" } else { "it is not JSON" };
    format!("{kind} ({})", error.to_string().replace(" at line 1 column ", " at column "))
}
