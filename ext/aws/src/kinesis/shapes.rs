//! Between the SDK's types and the engines'.

use std::time::{Duration, SystemTime};

use aws_sdk_kinesis::primitives::DateTime;
use aws_sdk_kinesis::types::{self, RecordDistributionStrategy, ShardIteratorType};
use bytestring::ByteString;
use telekinesis_core::clock::{epoch_millis, from_epoch_millis};
use telekinesis_core::error::Result;
use telekinesis_core::stream_service::{StartingPoint, StreamSummary};
use telekinesis_core::{HashRange, Record, SequenceNumber, Shard};

use crate::error::unreadable;

const DEFAULT_MAX_RECORD_KIB: i32 = 1024;

pub fn required<T>(field: Option<T>, name: &str) -> Result<T> {
    field.ok_or_else(|| unreadable(format_args!("it has no valid {name}")))
}

pub fn sequence_number(text: impl Into<ByteString>) -> Result<SequenceNumber> {
    required(SequenceNumber::parse(text), "sequence number")
}

/// Kinesis keeps time in milliseconds, and writes it as seconds that a float cannot hold exactly.
pub fn time(epoch_seconds: f64) -> SystemTime {
    from_epoch_millis((epoch_seconds * 1000.0 + 0.5) as u64)
}

pub fn hash_range(start: &str, end: &str) -> Result<HashRange> {
    let range = start.parse().ok().zip(end.parse().ok());
    required(range.map(|(start, end)| start..=end), "hash key range")
}

pub fn summary(
    stream: types::StreamDescriptionSummary,
    service_time: Option<SystemTime>,
) -> StreamSummary {
    let created_at = stream.stream_creation_timestamp.as_secs_f64();
    let max_record_kib = stream.max_record_size_in_kib.unwrap_or(DEFAULT_MAX_RECORD_KIB);
    let strategy = stream.record_distribution_strategy;
    StreamSummary {
        arn: stream.stream_arn,
        // The SDK fills in zero for a required field that is missing.
        created_at: (created_at > 0.0).then(|| time(created_at)),
        retention: Duration::from_hours(stream.retention_period_hours.unsigned_abs().into()),
        max_record_bytes: max_record_kib.unsigned_abs() as usize * 1024,
        placed_by_key: strategy.is_none_or(|by| by == RecordDistributionStrategy::UserPartitionKey),
        service_time,
    }
}

pub fn listed_shard(shard: types::Shard) -> Result<Shard> {
    let parents = shard.parent_shard_id.into_iter().chain(shard.adjacent_parent_shard_id);
    let end = shard.sequence_number_range.and_then(|range| range.ending_sequence_number);
    Ok(Shard {
        id: shard.shard_id.into(),
        parents: parents.map(Into::into).collect(),
        hash_range: sdk_hash_range(shard.hash_key_range)?,
        open: end.is_none(),
    })
}

pub fn child_shard(child: types::ChildShard) -> Result<Shard> {
    Ok(Shard {
        id: child.shard_id.into(),
        parents: child.parent_shards.into_iter().map(Into::into).collect(),
        hash_range: sdk_hash_range(child.hash_key_range)?,
        open: true,
    })
}

pub fn record(record: types::Record) -> Result<Record> {
    Ok(Record {
        data: record.data.into_bytes(),
        partition_key: record.partition_key.map(Into::into),
        sequence_number: sequence_number(record.sequence_number)?,
        arrival: time(record.approximate_arrival_timestamp.map_or(0.0, |at| at.as_secs_f64())),
        member_index: None,
        explicit_hash_key: None,
    })
}

pub fn starting_position(from: &StartingPoint) -> types::StartingPosition {
    let of = |kind| types::StartingPosition::builder().r#type(kind);
    let position = match from {
        StartingPoint::TrimHorizon => of(ShardIteratorType::TrimHorizon),
        StartingPoint::Latest => of(ShardIteratorType::Latest),
        StartingPoint::AtTimestamp(time) => of(ShardIteratorType::AtTimestamp)
            .timestamp(DateTime::from_millis(epoch_millis(*time) as i64)),
        StartingPoint::AtSequenceNumber(number) => {
            of(ShardIteratorType::AtSequenceNumber).sequence_number(number.as_str())
        }
        StartingPoint::AfterSequenceNumber(number) => {
            of(ShardIteratorType::AfterSequenceNumber).sequence_number(number.as_str())
        }
    };
    position.build().expect("the type is set")
}

fn sdk_hash_range(range: Option<types::HashKeyRange>) -> Result<HashRange> {
    let range = required(range, "hash key range")?;
    hash_range(&range.starting_hash_key, &range.ending_hash_key)
}
