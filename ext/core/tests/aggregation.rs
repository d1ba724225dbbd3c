use std::path::Path;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use md5::{Digest, Md5};
use serde_json::Value;
use telekinesis_core::aggregation::{ENVELOPE_BYTES, member_bytes_at_most, pack, unpack};
use telekinesis_core::{Entry, Record, SequenceNumber};

fn stored(key: &str, data: Bytes) -> Record {
    Record {
        data,
        partition_key: Some(key.into()),
        sequence_number: SequenceNumber::parse("7").unwrap(),
        arrival: UNIX_EPOCH,
        member_index: None,
        explicit_hash_key: None,
    }
}

fn unpacked(record: Record) -> Vec<Record> {
    let mut records = Vec::new();
    unpack(record, &mut records);
    records
}

fn as_entry(record: &Record) -> Entry {
    Entry {
        partition_key: record.partition_key.clone().unwrap(),
        data: record.data.clone(),
        explicit_hash_key: record.explicit_hash_key.as_ref().map(|key| key.parse().unwrap()),
    }
}

fn sealed(message: &[u8]) -> Bytes {
    [b"\xF3\x89\x9A\xC2", message, &Md5::digest(message)].concat().into()
}

#[test]
fn random_entries_come_back_in_order_and_within_the_size_bound() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let entries: Vec<_> = (0..random.usize(1..300))
            .map(|_| Entry {
                partition_key: "é🚀".repeat(random.usize(1..128)).into(),
                data: (0..random.usize(0..200)).map(|_| random.u8(..)).collect(),
                explicit_hash_key: random.bool().then(|| random.u128(..)),
            })
            .collect();
        let packed = pack(&entries);
        let bound = ENVELOPE_BYTES + entries.iter().map(member_bytes_at_most).sum::<usize>();
        assert!(packed.len() <= bound);

        let members = unpacked(stored("a", packed.clone()));
        assert_eq!(members.iter().map(as_entry).collect::<Vec<_>>(), entries);
        for (place, member) in (0..).zip(&members) {
            assert_eq!(member.member_index, Some(place));
            assert!(
                member.data.is_empty() || packed.as_ptr_range().contains(&member.data.as_ptr())
            );
        }
    }
}

#[test]
fn required_fields_are_written_even_when_zero_or_empty() {
    let entry = Entry { partition_key: "k".into(), data: Bytes::new(), explicit_hash_key: None };
    assert_eq!(pack([&entry]), sealed(b"\x0a\x01k\x1a\x04\x08\x00\x1a\x00"));
}

#[test]
fn what_is_not_a_whole_aggregate_passes_unchanged() {
    let mut wrong_digest = sealed(b"\x0a\x01k\x1a\x04\x08\x00\x1a\x00").to_vec();
    *wrong_digest.last_mut().unwrap() ^= 1;
    let cases = [
        ("plain", Bytes::from("some ordinary record of some length")),
        ("wrong digest", wrong_digest.into()),
        ("empty message", sealed(b"")),
        ("not protobuf", sealed(b"\xff\xff")),
        ("no members", sealed(b"\x0a\x01k")),
        ("no data", sealed(b"\x0a\x01k\x1a\x02\x08\x00")),
        ("key not UTF-8", sealed(b"\x0a\x01\xff\x1a\x04\x08\x00\x1a\x00")),
        ("no such key", sealed(b"\x0a\x01k\x1a\x04\x08\x00\x1a\x00\x1a\x04\x08\x01\x1a\x00")),
        ("no such hash key", sealed(b"\x0a\x01k\x1a\x06\x08\x00\x10\x00\x1a\x00")),
    ];
    for (name, data) in cases {
        let record = stored("outer", data);
        assert_eq!(unpacked(record.clone()), [record], "{name}");
    }
}

/// An extra check, against what the KPL and other libraries wrote, where those vectors are at hand.
#[test]
fn agrees_with_the_vectors_of_other_libraries() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let Ok(text) = std::fs::read(data.join("aggregation-vectors.json")) else { return };
    let data_of = |value: &Value| -> Bytes {
        base64_simd::STANDARD.decode_to_vec(value["data_base64"].as_str().unwrap()).unwrap().into()
    };
    let entry = |member: &Value| Entry {
        partition_key: member["partition_key"].as_str().unwrap().into(),
        data: data_of(member),
        explicit_hash_key: member["explicit_hash_key"].as_str().map(|key| key.parse().unwrap()),
    };

    for vector in serde_json::from_slice::<Value>(&text).unwrap()["vectors"].as_array().unwrap() {
        let name = &vector["name"];
        let expected: Vec<_> = vector["records"].as_array().unwrap().iter().map(entry).collect();
        let key = vector["outer_partition_key"].as_str().unwrap();
        let records = unpacked(stored(key, data_of(vector)));
        assert_eq!(records.iter().map(as_entry).collect::<Vec<_>>(), expected, "{name}");
        assert_eq!(vector["aggregated"], records[0].member_index.is_some(), "{name}");
        if vector["encode_exact"] == true {
            assert_eq!(pack(&expected), data_of(vector), "{name}");
        }
    }
}
