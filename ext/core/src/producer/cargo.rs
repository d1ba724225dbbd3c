//! Filling one request, within its limits and the rules of order.

use tokio::time::Instant;

use super::backlog::{Key, Pending, Place, Slot};
use super::request::Request;
use super::{MIB, Settings, pace};
use crate::Entry;
use crate::aggregation::{ENVELOPE_BYTES, looks_packed, member_bytes_at_most};

/// Two of the units that a provisioned stream bills by, and far below any stream's record limit.
const AGGREGATE_BYTES: usize = 50 << 10;
/// Not every stream takes a larger record, so it gets a request in which it has no neighbours.
const ALWAYS_ALLOWED_BYTES: usize = MIB;

/// One Kinesis record: one of the caller's, or an aggregate of several.
#[derive(Clone, Copy)]
pub struct Parcel {
    pub members: usize,
    /// At most.
    pub bytes: usize,
    /// Known only to a producer that aggregates.
    pub places: Option<Places>,
}

/// The ends of the members' places.
#[derive(Clone, Copy)]
pub struct Places {
    pub low: Place,
    pub high: Place,
}

impl Parcel {
    pub fn is_aggregate(&self) -> bool {
        self.members > 1
    }

    pub fn cost(&self) -> f64 {
        pace::cost(self.bytes)
    }
}

pub struct Member {
    pub key: Key,
    pub slot: Slot,
    pub parcel: usize,
}

/// What the scheduler remembers of a request. A key's members are adjacent, oldest first.
pub struct Flight {
    pub members: Vec<Member>,
    pub parcels: Vec<Parcel>,
    pub bytes: usize,
    pub sent_at: Instant,
}

pub struct Cargo {
    flight: Flight,
    entries: Vec<Entry>,
    most_parcels: usize,
    most_bytes: usize,
    ordered: bool,
    full: bool,

    /// Whether the current route's records may be aggregated.
    packing: bool,
    allowance: f64,
    spent: f64,
    /// While the last parcel can take more members: its size as an aggregate.
    open_bytes: Option<usize>,
}

impl Cargo {
    pub fn new(settings: &Settings, ready: usize, now: Instant) -> Self {
        let expected = ready.min(settings.send_size);
        let (members, parcels) = (Vec::with_capacity(expected), Vec::with_capacity(expected));
        Self {
            flight: Flight { members, parcels, bytes: 0, sent_at: now },
            entries: Vec::with_capacity(expected),
            most_parcels: settings.send_size,
            most_bytes: settings.request_bytes(),
            ordered: settings.ordered,
            full: false,
            packing: false,
            allowance: 0.0,
            spent: 0.0,
            open_bytes: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn begin_route(&mut self, packing: bool, allowance: f64) {
        (self.packing, self.allowance, self.spent, self.open_bytes) =
            (packing, allowance, 0.0, None);
    }

    /// The cost of what the current route has added.
    pub fn spent(&self) -> f64 {
        self.spent
    }

    /// Returns whether the record was taken.
    pub fn add(&mut self, key: Key, slot: Slot, pending: &Pending, place: Option<Place>) -> bool {
        let follows_its_key = self.flight.members.last().is_some_and(|last| last.key == key);
        // Kinesis keeps no order among the records of a request, only within an aggregate.
        let must_join = self.ordered && follows_its_key;
        if self.full || self.spent >= self.allowance || (must_join && self.open_bytes.is_none()) {
            return false;
        }
        let entry = pending.record.to_entry();
        // Readers unpack only once, so what is packed already stays as it is.
        let packable = self.packing && !pending.alone && !looks_packed(&entry.data);
        let member_bytes = packable.then(|| member_bytes_at_most(&entry));
        let joined = self.open_bytes.zip(member_bytes).map(|(open, member)| open + member);

        let taken = match joined.filter(|&bytes| bytes <= AGGREGATE_BYTES) {
            Some(bytes) => self.join(place, bytes),
            None => !must_join && self.open(place, &entry, member_bytes),
        };
        if taken {
            self.flight.members.push(Member { key, slot, parcel: self.flight.parcels.len() - 1 });
            self.entries.push(entry);
        }
        taken
    }

    fn join(&mut self, place: Option<Place>, bytes: usize) -> bool {
        let parcel = self.flight.parcels.last_mut().expect("a parcel is open");
        let total = self.flight.bytes - parcel.bytes + bytes;
        self.full = total > self.most_bytes;
        if !self.full {
            self.spent += pace::cost(bytes) - parcel.cost();
            let widen = |(Places { low, high }, place)| Places {
                low: low.min(place),
                high: high.max(place),
            };
            let places = parcel.places.zip(place).map(widen);
            *parcel = Parcel { members: parcel.members + 1, bytes, places };
            (self.flight.bytes, self.open_bytes) = (total, Some(bytes));
        }
        !self.full
    }

    fn open(&mut self, place: Option<Place>, entry: &Entry, member_bytes: Option<usize>) -> bool {
        let (bytes, parcels) = (entry.size(), self.flight.parcels.len());
        self.full = bytes > ALWAYS_ALLOWED_BYTES
            || parcels == self.most_parcels
            || self.flight.bytes + bytes > self.most_bytes;
        if self.full && parcels > 0 {
            return false;
        }
        let places = place.map(|place| Places { low: place, high: place });
        self.flight.parcels.push(Parcel { members: 1, bytes, places });
        self.flight.bytes += bytes;
        self.spent += pace::cost(bytes);
        // The first member's key is also the aggregate's.
        self.open_bytes =
            member_bytes.map(|member| ENVELOPE_BYTES + entry.partition_key.len() + member);
        true
    }

    pub fn finish(self) -> (Flight, Request) {
        let packed = self.flight.parcels.len() < self.entries.len();
        let parcels = packed.then(|| self.flight.parcels.clone());
        (self.flight, Request { entries: self.entries, parcels })
    }
}
