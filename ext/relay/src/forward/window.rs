//! A shard's records, from the oldest that is not settled to the newest: which may be sent now, and
//! how far the checkpoint may go. It does no I/O.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::hash::BuildHasher;

use telekinesis_core::Record;

use crate::record_json;

/// The next batch is taken in once the window is this small, so that batches overlap.
const FEW_RECORDS: usize = 4096;
const FEW_BYTES: usize = 4 << 20;
/// What nginx accepts by default. A larger record travels alone.
const LARGEST_ARRAY: usize = 1 << 20;

/// Records are numbered from 0, in the order of the shard.
type Number = u64;
/// A key's hash. The key itself would keep the page that it first came in alive. Two keys with one
/// hash only wait for each other.
type Key = u64;

#[derive(Default)]
pub struct Window {
    unordered: bool,
    slots: VecDeque<Slot>,
    first: Number,
    bytes: usize,
    /// Those that wait for no earlier record of their key. The oldest goes first.
    ready: BinaryHeap<Reverse<Number>>,
    newest_of_key: HashMap<Key, Number>,
    /// The number after the newest record that has been taken.
    frontier: Number,
    /// The last record of the unbroken run, if that has grown since it was last asked for.
    run_end: Option<Record>,
}

struct Slot {
    record: Record,
    /// None if it need not wait for any record.
    key: Option<Key>,
    next_of_key: Option<Number>,
    settled: bool,
}

/// The records of one request, in the order of the shard.
pub struct Parcel {
    pub records: Vec<Record>,
    numbers: Vec<Number>,
}

impl Window {
    pub fn new(unordered: bool) -> Self {
        Self { unordered, ..Self::default() }
    }

    pub fn admit(&mut self, records: &[Record]) {
        for record in records {
            let number = self.first + self.slots.len() as Number;
            let key = record.partition_key.as_ref().filter(|_| !self.unordered);
            let key = key.map(|key| self.newest_of_key.hasher().hash_one(key));
            match key.and_then(|key| self.newest_of_key.insert(key, number)) {
                Some(before) => self.slot(before).next_of_key = Some(number),
                None => self.ready.push(Reverse(number)),
            }
            self.bytes += record.data.len();
            self.slots.push_back(Slot {
                record: record.clone(),
                key,
                next_of_key: None,
                settled: false,
            });
        }
    }

    pub fn has_room(&self) -> bool {
        self.slots.len() <= FEW_RECORDS && self.bytes <= FEW_BYTES
    }

    pub fn oldest(&self) -> Option<&Record> {
        self.slots.front().map(|slot| &slot.record)
    }

    /// It grows whenever the oldest record is settled.
    pub fn run_length(&self) -> u64 {
        self.first
    }

    /// Up to `most` records. A key's later records may ride with its first, but in no other parcel
    /// until this one is settled. With `gaps_only`, nothing newer than what has been taken before.
    pub fn take(&mut self, most: usize, gaps_only: bool) -> Option<Parcel> {
        let end = if gaps_only { self.frontier } else { Number::MAX };
        let mut parcel = Parcel { records: Vec::new(), numbers: Vec::new() };
        let (mut riders, mut bytes) = (BinaryHeap::new(), 0);
        loop {
            let source =
                if riders.peek() > self.ready.peek() { &mut riders } else { &mut self.ready };
            let Some(&Reverse(number)) = source.peek().filter(|next| next.0 < end) else { break };
            let slot = &self.slots[(number - self.first) as usize];
            bytes += record_json::size_hint(&slot.record);
            if bytes > LARGEST_ARRAY && !parcel.records.is_empty() {
                break;
            }
            source.pop();
            self.frontier = self.frontier.max(number + 1);
            parcel.records.push(slot.record.clone());
            parcel.numbers.push(number);
            if parcel.records.len() == most {
                break;
            }
            riders.extend(slot.next_of_key.map(Reverse));
        }
        (!parcel.records.is_empty()).then_some(parcel)
    }

    /// Its records have been acknowledged, or are in the dead-letter file.
    pub fn settle(&mut self, Parcel { numbers, .. }: Parcel) {
        for &number in &numbers {
            let slot = self.slot(number);
            slot.settled = true;
            match (slot.next_of_key, slot.key) {
                (Some(next), _) if numbers.binary_search(&next).is_ok() => {}
                (Some(next), _) => self.ready.push(Reverse(next)),
                (None, Some(key)) => drop(self.newest_of_key.remove(&key)),
                (None, None) => {}
            }
        }
        while let Some(slot) = self.slots.pop_front_if(|slot| slot.settled) {
            self.first += 1;
            self.bytes -= slot.record.data.len();
            self.run_end = Some(slot.record);
        }
    }

    pub fn take_run_end(&mut self) -> Option<Record> {
        self.run_end.take()
    }

    fn slot(&mut self, number: Number) -> &mut Slot {
        &mut self.slots[(number - self.first) as usize]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::time::UNIX_EPOCH;

    use telekinesis_core::SequenceNumber;

    use super::*;

    fn record(number: u64, key: Option<u8>, size: usize) -> Record {
        Record {
            data: vec![0; size].into(),
            partition_key: key.map(|key| key.to_string().into()),
            sequence_number: SequenceNumber::parse(number.to_string()).unwrap(),
            arrival: UNIX_EPOCH,
            member_index: None,
            explicit_hash_key: None,
        }
    }

    /// Admits, takes and settles at random, beside a plain list of what is not settled.
    #[test]
    fn keys_stay_in_order_and_the_run_is_unbroken() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (most, keys) = (random.usize(1..6), random.u8(1..12));
            let key = |random: &mut fastrand::Rng| random.u8(..=keys).checked_sub(1);
            let all: Vec<_> = (0..120).map(|n| record(n, key(&mut random), 1)).collect();
            let (mut window, mut waiting) = (Window::new(false), all.chunks(random.usize(1..40)));
            let mut unsettled: BTreeSet<Number> = (0..120).collect();
            let mut in_flight: Vec<Parcel> = Vec::new();

            for _ in 0..10_000 {
                match random.u8(..3) {
                    0 => window.admit(waiting.next().unwrap_or_default()),
                    1 => in_flight.extend(window.take(most, random.bool()).inspect(|parcel| {
                        assert!(parcel.numbers.is_sorted() && parcel.numbers.len() <= most);
                        for &number in &parcel.numbers {
                            let key = &all[number as usize].partition_key;
                            let holds_it_up = |earlier: &Number| {
                                key.is_some()
                                    && all[*earlier as usize].partition_key == *key
                                    && !parcel.numbers.contains(earlier)
                            };
                            assert!(!unsettled.range(..number).any(holds_it_up), "seed {seed}");
                        }
                    })),
                    _ if in_flight.is_empty() => {}
                    _ => {
                        let parcel = in_flight.swap_remove(random.usize(..in_flight.len()));
                        assert!(parcel.numbers.iter().all(|number| unsettled.remove(number)));
                        window.settle(parcel);
                        let run = unsettled.first().copied().unwrap_or(120);
                        assert_eq!(window.run_length(), run, "seed {seed}");
                        let end = window.take_run_end();
                        assert!(end.is_none_or(|end| end == all[run as usize - 1]), "seed {seed}");
                    }
                }
            }
            assert!(unsettled.is_empty() && window.newest_of_key.is_empty(), "seed {seed}");
        }
    }

    #[test]
    fn a_busy_key_keeps_no_settled_page_alive() {
        let page = bytes::Bytes::from(b"7".to_vec());
        let partition_key = Some(page.clone().try_into().unwrap());
        let mut window = Window::new(false);
        window.admit(&[Record { partition_key, ..record(0, None, 1) }, record(1, Some(7), 1)]);

        let parcel = window.take(1, false).unwrap();
        assert!(window.take(1, false).is_none());
        window.settle(parcel);
        window.take_run_end();
        assert!(page.is_unique());
    }

    #[test]
    fn an_array_stays_within_its_size_and_a_larger_record_travels_alone() {
        let mut window = Window::new(true);
        let sizes = [300_000, 300_000, 300_000, 5_000_000, 1];
        window.admit(&(0..).zip(sizes).map(|(n, size)| record(n, None, size)).collect::<Vec<_>>());

        assert!(!window.has_room());
        let parcels = std::iter::from_fn(|| window.take(10, false)).map(|parcel| parcel.numbers);
        assert_eq!(parcels.collect::<Vec<_>>(), [vec![0, 1], vec![2], vec![3], vec![4]]);
    }
}
