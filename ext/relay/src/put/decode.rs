//! The record that a line stands for.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Options;
use crate::record_json::{self, Text};

pub struct Decoded<'a> {
    /// None for a random one.
    pub key: Option<Cow<'a, str>>,
    pub data: &'a [u8],
    pub explicit_hash_key: Option<u128>,
}

/// `scratch` holds the data if that is not the line itself.
pub fn decode<'a>(
    options: &'a Options,
    line: &'a [u8],
    scratch: &'a mut Vec<u8>,
) -> Result<Decoded<'a>, String> {
    let mut record = Decoded { key: None, data: line, explicit_hash_key: None };
    if options.json {
        let object = record_json::read(line, scratch)?;
        (record.key, record.explicit_hash_key) = (object.key, object.explicit_hash_key);
        record.data = scratch;
    }
    let key = match (&options.key, &options.key_field) {
        (Some(key), _) => key.into(),
        (None, Some(field)) => key_in(record.data, field)?,
        (None, None) => return Ok(record),
    };
    Ok(Decoded { key: Some(key), explicit_hash_key: None, ..record })
}

/// Where JSON Lines are expected. Of such a file, a line that parses would be a mere fragment.
pub fn opens_indented_json(options: &Options, line: &[u8]) -> bool {
    (options.json || options.key_field.is_some()) && matches!(line.trim_ascii(), b"[" | b"{")
}

fn key_in<'a>(json: &'a [u8], field: &str) -> Result<Cow<'a, str>, String> {
    let value = find(json, field).map_err(|error| record_json::explain(&error))?;
    let value = value.ok_or_else(|| format!("it has no field {field:?}"))?.get();
    match value.as_bytes()[0] {
        b'-' | b'0'..=b'9' => Ok(value.into()),
        b'"' => serde_json::from_str(value).map(|Text(text)| text).map_err(|it| it.to_string()),
        _ => Err(format!("its field {field:?} is neither a string nor a number")),
    }
}

/// The field of that very name or, failing that, at that dotted path.
fn find<'a>(json: &'a [u8], field: &str) -> serde_json::Result<Option<&'a RawValue>> {
    let member = |name| {
        let mut parser = serde_json::Deserializer::from_slice(json);
        let value = parser.deserialize_map(Member(name))?;
        parser.end().map(|()| value)
    };
    match (member(field)?, field.split_once('.')) {
        (None, Some((outer, inner))) => {
            Ok(member(outer)?.and_then(|value| find(value.get().as_bytes(), inner).ok()?))
        }
        (found, _) => Ok(found),
    }
}

/// Picks one member out of an object, without building the others.
struct Member<'a>(&'a str);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(Text(name)) = members.next_key()? {
            if name == self.0 {
                found = Some(members.next_value()?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}
