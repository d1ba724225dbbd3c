//! The ready keys, queued by the shard that they are thought to go to.
//!
//! Ordinarily no shard is known, and every key takes the open road. Once a shard throttles, each
//! success shows a point of some shard's range, and so the span between two such points. That needs
//! no permission beyond putting. Aggregation has the true ranges, and supplies them instead.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::backlog::{Backlog, Key, Place};
use super::pace::{Feedback, Pace};
use crate::{Shard, ShardId};

/// More than resharding explains: keys do not choose shards on this stream.
const MOST_CONTRADICTIONS: usize = 64;

#[derive(Default)]
pub struct Route {
    pub keys: VecDeque<Key>,
    pub pace: Option<Pace>,
    feedback: Feedback,
}

struct Span {
    shard: ShardId,
    low: Place,
    high: Place,
    route: Route,
}

#[derive(Default)]
pub struct Routes {
    /// In order, disjoint, and one for each shard.
    spans: Vec<Span>,
    /// For keys outside every span.
    open_road: Route,
    /// The spans come from a listing.
    exact: bool,
    moved: bool,
    shards_seen: BTreeSet<ShardId>,
    contradictions: usize,
    turn: usize,
}

impl Routes {
    pub fn count(&self) -> usize {
        self.spans.len() + 1
    }

    /// Each route in turn, and whether all of its keys are known to share a shard.
    pub fn next_turn(&mut self) -> (&mut Route, bool) {
        self.turn = (self.turn + 1) % self.count();
        match self.spans.get_mut(self.turn) {
            Some(span) => (&mut span.route, self.exact),
            None => (&mut self.open_road, false),
        }
    }

    pub fn enqueue(&mut self, key: Key, backlog: &Backlog) {
        self.route_of(key, backlog).keys.push_back(key);
    }

    /// A retry goes first, unless nothing gets through: then it would keep all others from a turn.
    pub fn enqueue_retry(&mut self, key: Key, backlog: &Backlog) {
        let route = self.route_of(key, backlog);
        if route.pace.as_ref().is_some_and(Pace::is_stalled) {
            route.keys.push_back(key);
        } else {
            route.keys.push_front(key);
        }
    }

    /// When some key can next be sent.
    pub fn opens_at(&self, now: Instant) -> Option<Instant> {
        let waiting = self.all().filter(|route| !route.keys.is_empty());
        waiting.map(|route| route.pace.as_ref().map_or(now, Pace::opens_at)).min()
    }

    pub fn waiting_keys(&self) -> usize {
        self.all().map(|route| route.keys.len()).sum()
    }

    pub fn is_pacing(&self) -> bool {
        self.all().any(|route| route.pace.is_some())
    }

    /// Notes that a record in this place was written to this shard.
    pub fn learn(&mut self, place: Place, shard: &ShardId) {
        let found = self.find(place);
        if self.exact || found.is_some_and(|index| self.spans[index].shard == *shard) {
            return;
        }
        let is_new = self.shards_seen.insert(shard.clone());
        if self.contradictions > MOST_CONTRADICTIONS {
            return;
        }
        let known = self.spans.iter().position(|span| span.shard == *shard);
        let mut span = known.map(|index| self.spans.remove(index)).unwrap_or_else(|| Span {
            shard: shard.clone(),
            low: place,
            high: place,
            route: Route::default(),
        });
        (span.low, span.high) = (span.low.min(place), span.high.max(place));

        let start = self.spans.partition_point(|other| other.high < span.low);
        let end = self.spans.partition_point(|other| other.low <= span.high);
        for disproved in self.spans.splice(start..end, [span]) {
            self.open_road.keys.extend(disproved.route.keys);
            self.contradictions += usize::from(!is_new);
        }
        self.moved = true;
        if self.contradictions > MOST_CONTRADICTIONS {
            self.take_spans();
        }
    }

    pub fn feedback_for(&mut self, place: Place) -> &mut Feedback {
        &mut self.route_at(place).feedback
    }

    /// Acts on all that was learnt and fed back from one reply.
    pub fn conclude(
        &mut self,
        retry_interval: Duration,
        sent_at: Instant,
        now: Instant,
        backlog: &Backlog,
    ) {
        let spans = self.spans.iter_mut().map(|span| (&mut span.route, 1));
        for (route, shards) in spans.chain([(&mut self.open_road, self.shards_seen.len().max(1))]) {
            let feedback = mem::take(&mut route.feedback);
            route.pace.take_if(|pace| pace.is_over(now));
            match &mut route.pace {
                Some(pace) if feedback.written + feedback.throttled > 0.0 => {
                    pace.hear(feedback, sent_at, now);
                }
                None if feedback.throttled > 0.0 => {
                    route.pace = Some(Pace::new(shards, retry_interval, now));
                }
                _ => {}
            }
        }
        if !self.exact && !self.is_pacing() {
            self.take_spans();
            (self.shards_seen, self.contradictions) = Default::default();
        }
        if mem::take(&mut self.moved) {
            self.reroute(backlog);
        }
    }

    /// Takes the ranges from a listing or, given none, goes back to learning them.
    pub fn adopt(&mut self, listing: Option<&[Shard]>, backlog: &Backlog) {
        if listing.is_none() && !self.exact {
            return;
        }
        let mut before = self.take_spans();
        let mut open: Vec<_> = listing.into_iter().flatten().filter(|shard| shard.open).collect();
        open.sort_by_key(|shard| *shard.hash_range.start());
        for shard in open {
            let (low, high) = shard.hash_range.clone().into_inner();
            // A listing made during a reshard can overlap itself.
            if self.spans.last().is_none_or(|last| last.high < low) {
                let same = before.binary_search_by(|span| span.low.cmp(&low)).ok();
                let pace = same.and_then(|index| before[index].route.pace.take());
                let route = Route { pace, ..Route::default() };
                self.spans.push(Span { shard: shard.id.clone(), low, high, route });
            }
        }
        self.exact = listing.is_some();
        self.reroute(backlog);
    }

    /// Their keys move to the open road.
    fn take_spans(&mut self) -> Vec<Span> {
        let mut spans = mem::take(&mut self.spans);
        spans.iter_mut().for_each(|span| self.open_road.keys.append(&mut span.route.keys));
        spans
    }

    fn reroute(&mut self, backlog: &Backlog) {
        for key in mem::take(&mut self.open_road.keys) {
            self.enqueue(key, backlog);
        }
    }

    fn all(&self) -> impl Iterator<Item = &Route> {
        self.spans.iter().map(|span| &span.route).chain([&self.open_road])
    }

    fn route_of(&mut self, key: Key, backlog: &Backlog) -> &mut Route {
        if self.spans.is_empty() { &mut self.open_road } else { self.route_at(backlog.place(key)) }
    }

    fn route_at(&mut self, place: Place) -> &mut Route {
        match self.find(place) {
            Some(index) => &mut self.spans[index].route,
            None => &mut self.open_road,
        }
    }

    fn find(&self, place: Place) -> Option<usize> {
        let index = self.spans.partition_point(|span| span.high < place);
        self.spans.get(index).filter(|span| span.low <= place).map(|_| index)
    }
}
