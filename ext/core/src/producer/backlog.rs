//! Every record that the scheduler has, and for each key a queue of those not in flight.
//!
//! A key is either ready or busy (in flight, or resting before a retry). Only a ready key's records
//! can be taken, which keeps one key from being in two requests at once.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use rustc_hash::{FxHashMap, FxSeededState};
use slab::Slab;
use tokio::time::Instant;

use super::record::{Accepted, Load};
use crate::shard::hash_key;

/// A partition key, for as long as it has records here.
pub type Key = usize;
/// Where a key falls in the hash space.
pub type Place = u128;
pub type Slot = usize;

pub struct Pending {
    pub record: Accepted,
    /// When it has waited long enough for company.
    pub due: Instant,
    pub failures: u32,
    /// It must not travel in an aggregate.
    pub alone: bool,
    next: Slot,
}

/// A list linked through the slab, since most keys have one record and a `VecDeque` would allocate.
/// Its ends mean nothing while it is empty.
struct Queue {
    first: Slot,
    last: Slot,
    load: Load,
    ready: bool,
    fingerprint: u64,
    place: Option<Place>,
}

pub struct Backlog {
    records: Slab<Pending>,
    queues: Slab<Queue>,
    /// Keys with one fingerprint count as one, which only keeps them out of each other's way.
    keys: FxHashMap<u64, Key>,
    /// None if every key's place is needed anyway, and so can serve as its fingerprint.
    /// Otherwise an MD5 for each record would be the scheduler's largest cost.
    fingerprints: Option<FxSeededState>,
    ready: Load,
}

impl Backlog {
    pub fn new(needs_places: bool, seed: u64) -> Self {
        Self {
            records: Slab::new(),
            queues: Slab::new(),
            keys: FxHashMap::default(),
            fingerprints: (!needs_places).then(|| FxSeededState::with_seed(seed as usize)),
            ready: Load::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The records of all ready keys.
    pub fn ready(&self) -> Load {
        self.ready
    }

    /// Of a key that has a record waiting.
    pub fn place(&self, key: Key) -> Place {
        let queue = &self.queues[key];
        queue.place.unwrap_or_else(|| self.place_of_record(queue.first))
    }

    pub fn place_of_record(&self, slot: Slot) -> Place {
        hash_key(self.records[slot].record.contents().key)
    }

    /// Returns the key if it is new, and so has just become ready.
    pub fn push(&mut self, record: Accepted, due: Instant) -> Option<Key> {
        let (load, name) = (Load::one(record.size()), record.contents().key);
        let (fingerprint, place) = match &self.fingerprints {
            Some(hasher) => (hasher.hash_one(name), None),
            None => {
                let place = hash_key(name);
                ((place >> 64) as u64, Some(place))
            }
        };
        let slot = self.records.insert(Pending { record, due, failures: 0, alone: false, next: 0 });
        let queue = match self.keys.entry(fingerprint) {
            Entry::Occupied(key) => &mut self.queues[*key.get()],
            Entry::Vacant(key) => {
                self.ready += load;
                let queue =
                    Queue { first: slot, last: slot, load, ready: true, fingerprint, place };
                return Some(*key.insert(self.queues.insert(queue)));
            }
        };
        match queue.load.records {
            0 => queue.first = slot,
            _ => self.records[queue.last].next = slot,
        }
        queue.last = slot;
        queue.load += load;
        if queue.ready {
            self.ready += load;
        }
        None
    }

    /// Offers a ready key's records, oldest first, until one is declined.
    /// Returns whether any was taken, which makes the key busy.
    pub fn take(
        &mut self,
        key: Key,
        mut accept: impl FnMut(Slot, &Pending, Option<Place>) -> bool,
    ) -> bool {
        let queue = &mut self.queues[key];
        let before = queue.load;
        while queue.load.records > 0 && accept(queue.first, &self.records[queue.first], queue.place)
        {
            let taken = &self.records[queue.first];
            queue.load -= Load::one(taken.record.size());
            queue.first = taken.next;
        }
        queue.ready = queue.load == before;
        if !queue.ready {
            self.ready -= before;
        }
        !queue.ready
    }

    pub fn get_mut(&mut self, slot: Slot) -> &mut Pending {
        &mut self.records[slot]
    }

    /// Returns a taken record to the front, so that it precedes the key's newer records.
    pub fn put_back(&mut self, key: Key, slot: Slot) {
        let queue = &mut self.queues[key];
        if queue.load.records == 0 {
            queue.last = slot;
        }
        self.records[slot].next = queue.first;
        queue.first = slot;
        queue.load += Load::one(self.records[slot].record.size());
    }

    /// Settles a taken record.
    pub fn remove(&mut self, slot: Slot) -> Accepted {
        self.records.remove(slot).record
    }

    /// Makes a busy key ready and returns its oldest record, or forgets a key that has none.
    pub fn release(&mut self, key: Key) -> Option<&Pending> {
        if self.queues[key].load.records == 0 {
            self.keys.remove(&self.queues.remove(key).fingerprint);
            return None;
        }
        let queue = &mut self.queues[key];
        queue.ready = true;
        self.ready += queue.load;
        Some(&self.records[queue.first])
    }

    /// In the order of their addresses, so that moving them frees one chunk after another.
    pub fn by_address(&mut self) -> Vec<&mut Accepted> {
        let mut all: Vec<_> = self.records.iter_mut().map(|(_, it)| &mut it.record).collect();
        all.sort_unstable_by_key(|record| record.key_then_data.as_ptr());
        all
    }

    pub fn release_memory(&mut self) {
        self.records.shrink_to_fit();
        self.queues.shrink_to_fit();
        self.keys.shrink_to_fit();
    }

    pub fn into_records(self) -> impl Iterator<Item = Accepted> {
        self.records.into_iter().map(|(_, pending)| pending.record)
    }
}
