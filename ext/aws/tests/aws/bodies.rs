//! Our `PutRecords` and `GetRecords` bodies against the SDK's own, on seeded random input.

use aws_sdk_kinesis::operation::put_records::builders::PutRecordsFluentBuilder;
use aws_sdk_kinesis::types::PutRecordsRequestEntry;
use base64_simd::STANDARD as BASE64;
use fastrand::Rng;
use serde_json::{Value, json};
use telekinesis_aws::Settings;
use telekinesis_core::Entry;
use telekinesis_core::clock::epoch_millis;
use telekinesis_core::error::code;
use tokio::join;

use crate::support::*;

const CASES: u64 = 300;

pub fn stock_put(client: &aws_sdk_kinesis::Client, entries: &[Entry]) -> PutRecordsFluentBuilder {
    let convert = |entry: &Entry| {
        PutRecordsRequestEntry::builder()
            .data(aws_smithy_types::Blob::from_maybe_shared(entry.data.clone()))
            .partition_key(&*entry.partition_key)
            .set_explicit_hash_key(entry.explicit_hash_key.map(|key| key.to_string()))
            .build()
            .unwrap()
    };
    client.put_records().set_records(Some(entries.iter().map(convert).collect()))
}

#[test]
fn a_put_is_written_and_read_as_the_sdk_does() {
    isolated(async {
        let mut server = Server::http1().await;
        let stock = stock_client(&server.url).await;
        let by_name = connect(settings(&server.url));
        let by_arn = connect(Settings { stream: ARN.into(), ..settings(&server.url) });
        for seed in 0..CASES {
            let random = &mut Rng::with_seed(seed);
            let entries: Vec<_> = (0..random.usize(1..20)).map(|_| any_entry(random)).collect();
            let results: Vec<_> = entries.iter().map(|_| any_result(random)).collect();
            let reply = spell(&json!({ "FailedRecordCount": 0, "Records": results }), random);
            let (stream, request) = match stock_put(&stock, &entries) {
                request if random.bool() => (&by_name, request.stream_name("events")),
                request => (&by_arn, request.stream_arn(ARN)),
            };
            let (ours, theirs, ()) = join!(
                stream.put_records(&entries),
                request.send(),
                answer_both(&mut server, reply)
            );
            let ours = ours.unwrap().into_iter().map(|outcome| match outcome {
                Ok(shard_id) => Ok(shard_id.to_string()),
                Err(error) => Err((error.code, error.message)),
            });
            let theirs =
                theirs.unwrap().records.into_iter().map(|result| match result.error_code {
                    None => Ok(result.shard_id.unwrap()),
                    Some(code) => Err((code, result.error_message.unwrap_or_default())),
                });
            assert_eq!(Vec::from_iter(ours), Vec::from_iter(theirs), "seed {seed}");
        }
    });
}

#[test]
fn a_page_is_read_as_the_sdk_does() {
    isolated(async {
        let mut server = Server::http1().await;
        let stock = stock_client(&server.url).await;
        let stream = connect(Settings { stream: ARN.into(), ..settings(&server.url) });
        for seed in 0..CASES {
            let random = &mut Rng::with_seed(seed);
            let reply = spell(&any_page(random), random);
            let request = stock.get_records().stream_arn(ARN).shard_iterator("here").limit(99);
            let (ours, theirs, ()) = join!(
                stream.get_records("here", 99),
                request.send(),
                answer_both(&mut server, reply)
            );
            let (ours, theirs) = (ours.unwrap(), theirs.unwrap());

            let our_records = ours.records.iter().map(|it| {
                let arrival = epoch_millis(it.arrival) as f64;
                (&*it.data, it.partition_key.as_deref(), it.sequence_number.as_str(), arrival)
            });
            let their_records = theirs.records.iter().map(|it| {
                let arrival = it.approximate_arrival_timestamp.map_or(0.0, |at| at.as_secs_f64());
                (
                    it.data.as_ref(),
                    it.partition_key(),
                    it.sequence_number(),
                    (arrival * 1e3).round(),
                )
            });
            assert_eq!(Vec::from_iter(our_records), Vec::from_iter(their_records), "seed {seed}");

            let our_children = ours
                .child_shards
                .iter()
                .map(|it| (&*it.id, it.parents.join(" "), format!("{:?}", it.hash_range)));
            let their_children = theirs.child_shards().iter().map(|it| {
                let range = it.hash_key_range().unwrap();
                let range = format!("{}..={}", range.starting_hash_key, range.ending_hash_key);
                (it.shard_id(), it.parent_shards.join(" "), range)
            });
            assert!(our_children.eq(their_children), "seed {seed}");
            assert_eq!(ours.next, theirs.next_shard_iterator, "seed {seed}");
            assert_eq!(ours.millis_behind_latest as i64, theirs.millis_behind_latest.unwrap_or(0));
        }
    });
}

#[test]
fn a_damaged_reply_confirms_no_record_and_ends_no_shard() {
    isolated(async {
        let mut server = Server::http1().await;
        let stream = connect(settings(&server.url));
        for reply in [
            "",
            "{}",
            "<html>",
            r#"{"Records":[{}]}"#,
            r#"{"Records":[{"SequenceNumber":"x","ShardId":"a","Data":""}]}"#,
            r#"{"Records":[{"SequenceNumber":"1","Data":"!!!!"}]}"#,
            r#"{"Records":[{"SequenceNumber":"1","ShardId":"a"},{"SequenceNumber":"2","ShardId":"a"}]}"#,
            r#"{"Records":[{"SequenceNumber":"1","ShardId":"a","Data":""}]"#,
        ] {
            let entries = [entry("key", "value")];
            let (put, page, ()) =
                join!(stream.put_records(&entries), stream.get_records("", 1), async {
                    server.next().await.reply_with(200, reply);
                    server.next().await.reply_with(200, reply);
                });
            let put = put.and_then(|mut outcomes| outcomes.remove(0));
            assert!(put.unwrap_err().is(code::NETWORK), "{reply}");
            assert!(page.unwrap_err().is(code::NETWORK), "{reply}");
        }
    });
}

/// Checks that two requests say the same, and gives them the same reply.
async fn answer_both(server: &mut Server, reply: String) {
    let requests = [server.next().await, server.next().await];
    let [first, second] = requests.map(|mut request| {
        request.reply_with(200, reply.clone());
        assert_eq!(request.header("content-length"), request.body.len().to_string());
        (request.operation().to_owned(), request.header("content-type").to_owned(), request.json())
    });
    assert_eq!(first, second);
}

fn any_text(random: &mut Rng) -> String {
    let character = |random: &mut Rng| match random.u8(..4) {
        0 => random.char(..),
        1 => random.choice("\"\\/\n\0\u{7f}\u{2028}é".chars().collect::<Vec<_>>()).unwrap(),
        _ => random.alphanumeric(),
    };
    (0..random.usize(1..40)).map(|_| character(random)).collect()
}

fn any_data(random: &mut Rng) -> Vec<u8> {
    let most = 1 << random.u8(..12);
    (0..random.usize(..most)).map(|_| random.u8(..)).collect()
}

fn any_number(random: &mut Rng) -> String {
    (0..random.usize(1..130)).map(|_| random.digit(10)).collect()
}

fn any_entry(random: &mut Rng) -> Entry {
    let explicit_hash_key = random.bool().then(|| random.u128(..) >> random.u8(..128));
    Entry { explicit_hash_key, ..entry(&any_text(random), any_data(random)) }
}

fn any_result(random: &mut Rng) -> Value {
    if random.u8(..4) == 0 {
        let message = random.bool().then(|| any_text(random));
        return json!({ "ErrorCode": any_text(random), "ErrorMessage": message, "ShardId": null });
    }
    let shard = format!("shardId-{}", random.u8(..4));
    json!({ "ShardId": shard, "SequenceNumber": any_number(random), "ErrorCode": null })
}

fn any_page(random: &mut Rng) -> Value {
    let record = |random: &mut Rng| {
        json!({
            "Data": BASE64.encode_to_string(any_data(random)),
            "PartitionKey": random.bool().then(|| any_text(random)),
            "SequenceNumber": any_number(random),
            "ApproximateArrivalTimestamp": random.bool().then(|| random.u64(..1 << 42) as f64 / 1e3),
            "EncryptionType": "KMS",
        })
    };
    let child = |random: &mut Rng| {
        let [start, end] = [(); 2].map(|()| random.u128(..).to_string());
        json!({
            "ShardId": any_text(random),
            "ParentShards": [any_text(random), any_text(random)],
            "HashKeyRange": { "StartingHashKey": start, "EndingHashKey": end },
        })
    };
    json!({
        "Records": Vec::from_iter((0..random.u8(..20)).map(|_| record(random))),
        "NextShardIterator": random.bool().then(|| any_text(random)),
        "MillisBehindLatest": random.bool().then(|| random.u32(..)),
        "ChildShards": random.bool().then(|| [child(random), child(random)]),
        "AddedLater": { "Records": [1, { "Data": null }] },
    })
}

/// JSON with the liberties that servers take: order, spaces, escapes, exponents and absent nulls.
fn spell(value: &Value, random: &mut Rng) -> String {
    match value {
        Value::Object(fields) => {
            let mut parts = Vec::new();
            for (name, value) in fields {
                if !value.is_null() || random.bool() {
                    parts.push(format!("\"{name}\" : {}", spell(value, random)));
                }
            }
            random.shuffle(&mut parts);
            format!("{{{}}}", parts.join(",\n"))
        }
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| spell(item, random))).join(","))
        }
        Value::String(text) if random.u8(..4) == 0 => {
            let escapes: String =
                text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
            format!("\"{escapes}\"")
        }
        Value::String(_) if random.bool() => value.to_string().replace('/', "\\/"),
        Value::Number(number) if number.is_f64() && random.bool() => {
            format!("{:E}", number.as_f64().unwrap())
        }
        _ => value.to_string(),
    }
}
