//! The server's side of a fan-out subscription.

use std::ops::RangeInclusive;

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use serde_json::{Value, json};

use super::{Exchange, SHARD};

impl Exchange {
    pub fn accept_subscription(&mut self) {
        self.begin(200);
        self.write(frame("event", "initial-response", &json!({})));
    }

    pub fn send_event(&self, event: &Value) {
        self.write(frame("event", "SubscribeToShardEvent", event));
    }

    /// Records whose data is their sequence number, and a continuation just past the last.
    pub fn send_records(&self, numbers: RangeInclusive<u64>) {
        self.send_event(&records_event(numbers));
    }

    pub fn send_exception(&self, code: &str, message: &str) {
        self.write(frame("exception", code, &json!({ "message": message })));
    }
}

/// Record n has the sequence number n0, which leaves room for continuations.
pub fn records_event(numbers: RangeInclusive<u64>) -> Value {
    let continuation = format!("{}5", numbers.end());
    let record = |number: u64| {
        json!({
            "SequenceNumber": format!("{number}0"),
            "Data": base64_simd::STANDARD.encode_to_string(number.to_string()),
            "PartitionKey": "key",
            "ApproximateArrivalTimestamp": 1_799_000_000.123,
        })
    };
    let records: Vec<_> = numbers.map(record).collect();
    json!({ "Records": records, "ContinuationSequenceNumber": continuation, "MillisBehindLatest": 7 })
}

/// The end of the first shard, whose one child takes over its range.
pub fn last_event(numbers: RangeInclusive<u64>, child: &str) -> Value {
    let mut event = records_event(numbers);
    event["ContinuationSequenceNumber"] = Value::Null;
    event["ChildShards"] =
        json!([{ "ShardId": child, "ParentShards": [SHARD], "HashKeyRange": whole_range() }]);
    event
}

pub fn whole_range() -> Value {
    json!({ "StartingHashKey": "0", "EndingHashKey": u128::MAX.to_string() })
}

pub fn frame(kind: &str, name: &str, payload: &Value) -> Vec<u8> {
    let header =
        |name: String, value: &str| Header::new(name, HeaderValue::String(value.to_owned().into()));
    let message = Message::new(payload.to_string())
        .add_header(header(":message-type".into(), kind))
        .add_header(header(format!(":{kind}-type"), name))
        .add_header(header(":content-type".into(), "application/x-amz-json-1.1"));
    let mut bytes = Vec::new();
    write_message_to(&message, &mut bytes).unwrap();
    bytes
}
