//! What a reply means for each record in the request.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use tokio::time::Instant;

use super::Scheduler;
use crate::error::{Result, code};
use crate::producer::Disposal;
use crate::producer::backlog::Key;
use crate::producer::cargo::{Flight, Member, Parcel};
use crate::producer::record::{Failed, Load, NoticeKind};
use crate::producer::request::{Reply, refuses_contents};
use crate::producer::shard_map::Listing;
use crate::{ServiceError, ShardId};

#[derive(Clone)]
enum Verdict {
    Written,
    /// The aggregate was refused, or readers may drop it. Its members go again, singly.
    Unpack,
    Failed(Arc<ServiceError>),
}

/// What becomes of the failed records of one reply.
#[derive(Default)]
struct Aftermath {
    given_up: Vec<Failed>,
    /// Gathered only for a handler that wants them.
    retrying: Option<Vec<Failed>>,
    /// By their number of failures. Keys that rest equally long are retried together.
    resting: BTreeMap<u32, Vec<Key>>,
}

impl Scheduler {
    pub fn land(&mut self, flight: Flight, reply: Reply, now: Instant) {
        self.flying -= Load::one(flight.bytes);
        self.report.requests += 1;
        if let Some(map) = self.map.as_mut().filter(|map| map.is_promising()) {
            let outcomes = flight.parcels.iter().zip(reply.iter().flatten());
            let mut written =
                outcomes.filter_map(|(it, outcome)| Some((it, outcome.as_ref().ok()?)));
            // One surprise casts doubt on the whole reply: a recreated stream reuses shard ids.
            if written.clone().any(|(it, shard)| !map.covers(shard, it.places, now))
                || reply.as_ref().is_err_and(|error| error.is(code::RESOURCE_NOT_FOUND))
            {
                map.distrust(now);
            }
            if map.is_awaited(now) && written.any(|(parcel, _)| parcel.is_aggregate()) {
                return self.unjudged.push((flight, reply));
            }
        }
        self.settle(&flight, reply, now);
    }

    pub fn finish_load(&mut self, listing: &Result<Listing>, now: Instant) {
        let map = self.map.as_mut().expect("only a map is loaded");
        map.finish_load(listing, self.random.u64(..), now);
        if !map.is_promising() {
            self.routes.adopt(None, &self.backlog);
        } else if let Ok(listing) = listing {
            self.routes.adopt(Some(&listing.shards), &self.backlog);
        }
        for (flight, reply) in mem::take(&mut self.unjudged) {
            self.settle(&flight, reply, now);
        }
    }

    fn settle(&mut self, flight: &Flight, reply: Reply, now: Instant) {
        let failed_whole = reply.is_err();
        let verdicts = match reply {
            Ok(outcomes) => {
                self.adjust_pace(flight, &outcomes, now);
                let parcels = flight.parcels.iter().zip(outcomes);
                parcels.map(|(parcel, outcome)| self.judge(parcel, outcome, now)).collect()
            }
            Err(error) => vec![Verdict::Failed(Arc::new(error)); flight.parcels.len()],
        };
        let tell_retries = failed_whole && self.settings.disposal == Disposal::HandlerWithRetries;
        let mut after = Aftermath { retrying: tell_retries.then(Vec::new), ..Aftermath::default() };
        for members in flight.members.chunk_by(|one, next| one.key == next.key) {
            self.settle_key(members, &verdicts, &mut after, now);
        }

        let seed = self.random.u64(..);
        let rested_at = |failures| now + self.settings.pause(failures, seed);
        if failed_whole {
            self.cooling.push(rested_at(after.resting.keys().next_back().copied().unwrap_or(1)));
        }
        for (failures, keys) in after.resting {
            // Keys that wake together share a request, so these join others that wake a little sooner.
            let own = rested_at(failures);
            let shared = self.resting.range(now + (own - now) / 2..=own).next_back();
            let wake_at = shared.map_or(own, |(&at, _)| at);
            // Reversed, because each goes to the front when it wakes.
            self.resting.entry(wake_at).or_default().extend(keys.into_iter().rev());
        }
        if failed_whole && self.settings.disposal == Disposal::Caller && self.halted_by.is_none() {
            self.halted_by = after.given_up.first().map(|failed| failed.error.clone());
        }
        self.report.notify(NoticeKind::Retrying, after.retrying.unwrap_or_default());
        let kind = if failed_whole { NoticeKind::RequestFailed } else { NoticeKind::RecordsFailed };
        self.report.notify(kind, after.given_up);
    }

    fn judge(&self, parcel: &Parcel, outcome: Result<ShardId>, now: Instant) -> Verdict {
        let map = self.map.as_ref().filter(|_| parcel.is_aggregate());
        match (outcome, map) {
            // Java readers drop the whole aggregate if one member is outside the shard.
            (Ok(shard), Some(map)) if !map.covers(&shard, parcel.places, now) => Verdict::Unpack,
            (Ok(_), _) => Verdict::Written,
            (Err(error), Some(_)) if refuses_contents(&error) => Verdict::Unpack,
            (Err(error), _) => Verdict::Failed(Arc::new(error)),
        }
    }

    fn settle_key(
        &mut self,
        members: &[Member],
        verdicts: &[Verdict],
        after: &mut Aftermath,
        now: Instant,
    ) {
        let (key, mut most_failures) = (members[0].key, 0);
        // Newest first, so that those put back at the front end up in order.
        for &Member { slot, parcel, .. } in members.iter().rev() {
            match &verdicts[parcel] {
                Verdict::Written => {
                    let record = self.backlog.remove(slot);
                    self.report.confirmed.push((record.id, record.size()));
                }
                Verdict::Unpack => {
                    let pending = self.backlog.get_mut(slot);
                    (pending.alone, pending.due) = (true, now);
                    self.backlog.put_back(key, slot);
                }
                Verdict::Failed(error) => {
                    self.last_error = Some(error.clone());
                    self.report.throttled += u64::from(error.is_throttling());
                    let pending = self.backlog.get_mut(slot);
                    (pending.failures, pending.due) = (pending.failures.saturating_add(1), now);
                    let failed = |record| Failed { record, error: error.clone() };
                    if error.is_retryable() && self.settings.may_retry(pending.failures) {
                        most_failures = most_failures.max(pending.failures);
                        if let Some(retrying) = &mut after.retrying {
                            retrying.push(failed(pending.record.clone()));
                        }
                        self.report.count_retry(error);
                        self.backlog.put_back(key, slot);
                    } else {
                        after.given_up.push(failed(self.backlog.remove(slot)));
                    }
                }
            }
        }
        if most_failures > 0 {
            after.resting.entry(most_failures).or_default().push(key);
        } else if let Some(next) = self.backlog.release(key) {
            let (id, due) = (next.record.id, next.due);
            self.routes.enqueue(key, &self.backlog);
            self.note_ready(id, due, now);
        }
    }

    fn adjust_pace(&mut self, flight: &Flight, outcomes: &[Result<ShardId>], now: Instant) {
        let is_throttled =
            |outcome: &Result<_>| outcome.as_ref().is_err_and(ServiceError::is_throttling);
        if !self.routes.is_pacing() && !outcomes.iter().any(is_throttled) {
            return;
        }
        let members = flight.members.chunk_by(|one, next| one.parcel == next.parcel);
        let place = |(parcel, members): (&Parcel, &[Member])| match parcel.places {
            Some(places) => places.high,
            None => self.backlog.place_of_record(members[0].slot),
        };
        let places: Vec<_> = flight.parcels.iter().zip(members).map(place).collect();
        // The successes come first: they tell which shard a failure belongs to.
        for (&place, outcome) in places.iter().zip(outcomes) {
            if let Ok(shard) = outcome {
                self.routes.learn(place, shard);
            }
        }
        for ((parcel, place), outcome) in flight.parcels.iter().zip(places).zip(outcomes) {
            let feedback = self.routes.feedback_for(place);
            if outcome.is_ok() {
                feedback.written += parcel.cost();
            } else if is_throttled(outcome) {
                feedback.throttled += parcel.cost();
            }
        }
        self.routes.conclude(self.settings.longest_pause(), flight.sent_at, now, &self.backlog);
    }
}
