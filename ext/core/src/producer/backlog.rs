//! Every record that the scheduler has, and for each key a queue of those not in flight.
//!
//! A key is either ready or busy (in flight, or resting before a retry). Only a ready key's records
//! can be taken, which keeps one key from being in two requests at once.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slab::Slab;
use tokio::time::Instant;

use super::record::{Accepted, Load};

/// A partition key, known by its place in the hash space.
pub type Key = u128;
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
}

#[derive(Default)]
pub struct Backlog {
    records: Slab<Pending>,
    /// The keys are MD5 digests already, so the cheapest hash will do.
    queues: FxHashMap<Key, Queue>,
    ready: Load,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The records of all ready keys.
    pub fn ready(&self) -> Load {
        self.ready
    }

    /// Returns whether the key is new, and so has just become ready.
    pub fn push(&mut self, key: Key, record: Accepted, due: Instant) -> bool {
        let load = Load::one(record.size());
        let slot = self.records.insert(Pending { record, due, failures: 0, alone: false, next: 0 });
        let queue = match self.queues.entry(key) {
            Entry::Occupied(queue) => queue.into_mut(),
            Entry::Vacant(place) => {
                place.insert(Queue { first: slot, last: slot, load, ready: true });
                self.ready += load;
                return true;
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
        false
    }

    /// Offers a ready key's records, oldest first, until one is declined.
    /// Returns whether any was taken, which makes the key busy.
    pub fn take(&mut self, key: Key, mut accept: impl FnMut(Slot, &Pending) -> bool) -> bool {
        let queue = self.queues.get_mut(&key).expect("a ready key has a queue");
        let before = queue.load;
        while queue.load.records > 0 && accept(queue.first, &self.records[queue.first]) {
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
        let queue = self.queues.get_mut(&key).expect("a busy key has a queue");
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
        let Entry::Occupied(mut queue) = self.queues.entry(key) else {
            unreachable!("a busy key has a queue");
        };
        if queue.get().load.records == 0 {
            queue.remove();
            return None;
        }
        let queue = queue.get_mut();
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
    }

    pub fn into_records(self) -> impl Iterator<Item = Accepted> {
        self.records.into_iter().map(|(_, pending)| pending.record)
    }
}
