//! One stream: its shards, their lineage, and where records land.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::fan_out::Consumer;
use super::position::Position;
use super::refusal;
use super::shard_log::{MIB, ShardLog};
use crate::clock::{epoch_millis, from_epoch_millis};
use crate::error::{Result, code};
use crate::stream_service::{Page, Placement, StartingPoint};
use crate::{Entry, HashRange, Record, ServiceError, Shard, ShardId};

const MAX_SHARDS: usize = 100_000;

pub struct Stream {
    pub name: String,
    pub created_at: SystemTime,
    pub retention: Duration,
    pub max_record_bytes: usize,
    pub placed_by_key: bool,
    pub limits_writes: bool,
    pub limits_reads: bool,
    pub throttled: bool,
    pub consumers: BTreeMap<String, Consumer>,
    pub consumers_registered: u64,
    incarnation: u64,
    /// By shard number. An expired shard leaves a gap.
    logs: Vec<Option<ShardLog>>,
    /// The open shards' numbers, by the start of their ranges.
    open: BTreeMap<u128, u64>,
    last_ordinal: u64,
    /// Where the latest record went under `AUTO` distribution.
    turn: u128,
}

impl Stream {
    pub fn new(name: &str, incarnation: u64, shards: usize, now: SystemTime) -> Result<Self> {
        if !(1..=MAX_SHARDS).contains(&shards) {
            let message = format!("A stream has 1 to {MAX_SHARDS} shards, not {shards}.");
            return Err(refusal(code::VALIDATION, message));
        }
        let mut stream = Self {
            name: name.into(),
            created_at: to_millisecond(now),
            retention: Duration::from_hours(24),
            max_record_bytes: MIB,
            placed_by_key: true,
            limits_writes: false,
            limits_reads: false,
            throttled: false,
            consumers: BTreeMap::new(),
            consumers_registered: 0,
            incarnation,
            logs: Vec::new(),
            open: BTreeMap::new(),
            last_ordinal: 0,
            turn: u128::MAX,
        };
        let count = shards as u128;
        // Rounded up, so that halves and quarters fall on powers of two.
        let start = |index| u128::MAX / count * index + index;
        for index in 0..count {
            let end = if index + 1 == count { u128::MAX } else { start(index + 1) - 1 };
            stream.add_shard(start(index)..=end, Vec::new());
        }
        Ok(stream)
    }

    pub fn arn(&self) -> String {
        format!("arn:aws:kinesis:us-east-1:000000000000:stream/{}", self.name)
    }

    pub fn shards(&self) -> Vec<Shard> {
        self.logs.iter().flatten().map(|log| log.shard.clone()).collect()
    }

    pub fn records(&self) -> Vec<(ShardId, Record)> {
        let logs = self.logs.iter().flatten();
        let mut all: Vec<_> =
            logs.flat_map(|log| log.records.iter().map(|stored| (&log.shard.id, stored))).collect();
        all.sort_by_key(|(_, stored)| stored.ordinal);
        all.into_iter().map(|(shard, stored)| (shard.clone(), stored.to_record())).collect()
    }

    pub fn split(&mut self, shard: &str, now: SystemTime) -> Result<[ShardId; 2]> {
        let parent = self.open_shard(shard)?;
        let (start, end) = parent.hash_range.clone().into_inner();
        if start == end {
            return Err(refusal(code::INVALID_ARGUMENT, format!("{shard} has only one hash key.")));
        }
        let middle = start.midpoint(end);
        self.reshard(&[parent], [start..=middle, middle + 1..=end], now)
    }

    pub fn merge(&mut self, shard: &str, adjacent: &str, now: SystemTime) -> Result<ShardId> {
        let parents = [self.open_shard(shard)?, self.open_shard(adjacent)?];
        let mut ranges = parents.each_ref().map(|parent| parent.hash_range.clone().into_inner());
        ranges.sort();
        let [(start, low_end), (high_start, end)] = ranges;
        if low_end.checked_add(1) != Some(high_start) {
            let message = format!("{shard} and {adjacent} are not adjacent.");
            return Err(refusal(code::INVALID_ARGUMENT, message));
        }
        self.reshard(&parents, [start..=end], now).map(|[child]| child)
    }

    pub fn expire(&mut self, now: SystemTime) {
        let expired = |time| now.duration_since(time).is_ok_and(|age| age >= self.retention);
        for slot in &mut self.logs {
            slot.take_if(|log| log.closed_at.is_some_and(expired));
            if let Some(log) = slot {
                log.records.drain(..log.records.partition_point(|stored| expired(stored.arrival)));
            }
        }
    }

    pub fn put(&mut self, entry: &Entry, now: SystemTime) -> Result<Placement> {
        let hash_key = if self.placed_by_key { entry.hash_key() } else { self.next_turn() };
        let (_, &shard) = self.open.range(..=hash_key).next_back().expect("a shard starts at zero");
        let at = Position { ordinal: self.last_ordinal + 2, incarnation: self.incarnation, shard };
        let (throttled, limited) = (self.throttled, self.limits_writes);
        let log = self.log(at)?;
        if throttled || limited && !log.admit_write(entry.size(), now) {
            return Err(self.rate_exceeded(shard));
        }
        let sequence_number = log.append(entry, at, to_millisecond(now));
        let shard_id = log.shard.id.clone();
        self.last_ordinal = at.ordinal;
        Ok(Placement { shard_id, sequence_number })
    }

    /// Where a reader stands who starts from this point.
    pub fn seek(&mut self, shard: &str, from: &StartingPoint, now: SystemTime) -> Result<Position> {
        let (start, tip) = (self.start_of(shard)?, self.last_ordinal + 1);
        let records = &self.log(start)?.records;
        let ordinal_of = |number: &crate::SequenceNumber| {
            Position::from_sequence_number(number.as_str())
                .filter(|at| Position { ordinal: start.ordinal, ..*at } == start)
                .map(|at| at.ordinal)
                .filter(|ordinal| (1..=tip).contains(ordinal))
                .ok_or_else(|| {
                    let message = format!("Sequence number {number} did not come from {shard}.");
                    refusal(code::INVALID_ARGUMENT, message)
                })
        };
        let ordinal = match from {
            StartingPoint::TrimHorizon => start.ordinal,
            StartingPoint::Latest => tip,
            StartingPoint::AtSequenceNumber(number) => (ordinal_of(number)? - 1) | 1,
            StartingPoint::AfterSequenceNumber(number) => ordinal_of(number)? | 1,
            StartingPoint::AtTimestamp(time) if *time > now => {
                return Err(refusal(code::INVALID_ARGUMENT, "The timestamp is in the future."));
            }
            StartingPoint::AtTimestamp(time) => {
                let time = to_millisecond(*time);
                let first = records.get(records.partition_point(|stored| stored.arrival < time));
                first.map_or(tip, |stored| stored.ordinal - 1)
            }
        };
        Ok(Position { ordinal, ..start })
    }

    /// Moves the reader past the page, whose `next` is a continuation sequence number.
    pub fn read(&mut self, reader: &mut Position, limit: usize, now: SystemTime) -> Result<Page> {
        let log = self.log(*reader)?;
        let (stored, unread) = log.read(reader.ordinal, limit);
        if let Some(last) = stored.last() {
            reader.ordinal = last.ordinal + 1;
        }
        let ended = unread.is_none() && !log.shard.open;
        Ok(Page {
            records: stored.iter().map(|stored| stored.to_record()).collect(),
            next: (!ended).then(|| reader.sequence_number()),
            // Zero would claim that the reader has caught up.
            millis_behind_latest: unread.map_or(0, |unread| {
                epoch_millis(now).saturating_sub(epoch_millis(unread.arrival)).max(1)
            }),
            child_shards: if ended { log.children.clone() } else { Vec::new() },
        })
    }

    pub fn log(&mut self, at: Position) -> Result<&mut ShardLog> {
        let log = self.logs.get_mut(at.shard as usize).and_then(Option::as_mut);
        log.filter(|_| at.incarnation == self.incarnation)
            .ok_or_else(|| no_shard(&shard_id(at.shard), &self.name))
    }

    pub fn rate_exceeded(&self, shard: u64) -> ServiceError {
        let message =
            format!("Rate exceeded for shard {} in stream {}.", shard_id(shard), self.name);
        refusal(code::THROUGHPUT_EXCEEDED, message)
    }

    fn start_of(&self, shard: &str) -> Result<Position> {
        let number = shard.strip_prefix("shardId-").and_then(|digits| digits.parse().ok());
        let number = number.ok_or_else(|| no_shard(shard, &self.name))?;
        Ok(Position { ordinal: 1, incarnation: self.incarnation, shard: number })
    }

    fn open_shard(&mut self, shard: &str) -> Result<Shard> {
        Some(self.log(self.start_of(shard)?)?.shard.clone())
            .filter(|shard| shard.open)
            .ok_or_else(|| refusal(code::INVALID_ARGUMENT, format!("{shard} is already closed.")))
    }

    fn reshard<const N: usize>(
        &mut self,
        parents: &[Shard],
        ranges: [HashRange; N],
        now: SystemTime,
    ) -> Result<[ShardId; N]> {
        for parent in parents {
            self.open.remove(parent.hash_range.start());
        }
        let parent_ids = || parents.iter().map(|parent| parent.id.clone()).collect();
        let children = ranges.map(|range| self.add_shard(range, parent_ids()));
        for parent in parents {
            let log = self.log(self.start_of(&parent.id)?)?;
            log.shard.open = false;
            log.closed_at = Some(now);
            log.children = children.to_vec();
            log.changed.notify_waiters();
        }
        Ok(children.map(|child| child.id))
    }

    fn add_shard(&mut self, hash_range: HashRange, parents: Vec<ShardId>) -> Shard {
        let number = self.logs.len() as u64;
        self.open.insert(*hash_range.start(), number);
        let shard = Shard { id: shard_id(number).into(), parents, hash_range, open: true };
        self.logs.push(Some(ShardLog::new(shard.clone())));
        shard
    }

    fn next_turn(&mut self) -> u128 {
        let next = self.open.range(self.turn.wrapping_add(1)..).next();
        self.turn = next.map_or(0, |(start, _)| *start);
        self.turn
    }
}

fn shard_id(number: u64) -> String {
    format!("shardId-{number:012}")
}

fn no_shard(shard: &str, stream: &str) -> ServiceError {
    refusal(code::RESOURCE_NOT_FOUND, format!("Shard {shard} in stream {stream} does not exist."))
}

fn to_millisecond(time: SystemTime) -> SystemTime {
    from_epoch_millis(epoch_millis(time))
}
