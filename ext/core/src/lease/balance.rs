//! Which leases this worker should go after, so that the fleet ends up even and then stays still.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Lease;

/// Between scans in a small fleet.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(800);
/// How long a free lease is left to the workers that are below their share.
const GRACE: Duration = Duration::from_millis(750);
/// How long a released lease is kept for the worker that asked for it.
const RESERVATION: Duration = Duration::from_millis(1500);

/// A readable lease, as this worker finds it.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub lease: &'a Lease,
    pub silence: Duration,
    /// Whether this worker has a task on the shard, if only one that is still winding down.
    pub running_here: bool,
}

pub struct Policy<'a> {
    pub session: &'a str,
    pub failover: Duration,
    pub most_leases: usize,
    pub most_moves: usize,
}

/// Go through the candidates in order until `wanted` of them are won.
#[derive(Debug, Default)]
pub struct Plan<'a> {
    pub candidates: Vec<Claim<'a>>,
    pub wanted: usize,
    pub workers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim<'a> {
    /// It is free, or its owner is a Java worker, which cannot be asked.
    Take(&'a Lease),
    Request(&'a Lease),
}

enum Standing<'a> {
    Free { overdue: bool },
    Held { by: &'a str },
    Promised { to: &'a str },
}

#[derive(Default)]
struct Load<'a> {
    leases: usize,
    movable: Vec<&'a Lease>,
}

impl<'a> Policy<'a> {
    pub fn plan(&self, sightings: &[Sighting<'a>], random: &mut fastrand::Rng) -> Plan<'a> {
        let mut loads = BTreeMap::from([(self.session, Load::default())]);
        let (mut free, mut overdue) = (Vec::new(), Vec::new());
        for sighting in sightings {
            match self.standing(sighting) {
                Standing::Free { .. } if sighting.running_here => {}
                Standing::Free { overdue: true } => overdue.push(Claim::Take(sighting.lease)),
                Standing::Free { overdue: false } => free.push(Claim::Take(sighting.lease)),
                Standing::Promised { to } => loads.entry(to).or_default().leases += 1,
                Standing::Held { by } => {
                    let load = loads.entry(by).or_default();
                    load.leases += 1;
                    load.movable.extend((!sighting.running_here).then_some(sighting.lease));
                }
            }
        }

        let workers = loads.len();
        let (floor, ceiling) = (sightings.len() / workers, sightings.len().div_ceil(workers));
        let mine = loads[self.session].leases;
        let (candidates, wanted) = if free.len() + overdue.len() > 0 {
            // A shard that nobody reads is worse than an uneven fleet.
            let wanted = ceiling.saturating_sub(mine).max(overdue.len());
            random.shuffle(&mut overdue);
            random.shuffle(&mut free);
            free.retain(|_| mine < ceiling);
            ([overdue, free].concat(), wanted)
        } else {
            let mut spare = surplus(&loads, ceiling, usize::MAX, random);
            if mine < floor && floor < ceiling {
                spare.extend(surplus(&loads, floor, 1, random));
            }
            let wanted = match mine {
                // A newcomer shows itself first, or several would each ask for half.
                0 => 1,
                _ if mine < floor => floor - mine,
                _ => ceiling.saturating_sub(mine),
            };
            (spare, wanted.min(self.most_moves))
        };
        // A request that is still unanswered takes no room from a shard that has no reader.
        let running = sightings.iter().filter(|sighting| sighting.running_here).count();
        let is_free = candidates.iter().any(|claim| matches!(claim, Claim::Take(_)));
        let room = self.most_leases.saturating_sub(if is_free { running } else { mine });
        Plan { wanted: wanted.min(room).min(candidates.len()), candidates, workers }
    }

    fn standing(&self, &Sighting { lease, silence, running_here }: &Sighting<'a>) -> Standing<'a> {
        let holder = lease.session.as_deref().or(lease.owner.as_deref());
        match (holder, lease.requested_by.as_deref()) {
            // The reply to our take was lost, or we gave up on renewing.
            (Some(by), _) if by == self.session && !running_here => {
                Standing::Free { overdue: true }
            }
            (Some(_), _) if silence > self.failover => {
                Standing::Free { overdue: silence > self.failover + GRACE }
            }
            (Some(_), Some(to)) if lease.session.is_some() => Standing::Promised { to },
            (Some(by), _) => Standing::Held { by },
            (None, Some(to)) if to == self.session => Standing::Free { overdue: true },
            (None, Some(to)) if silence < RESERVATION => Standing::Promised { to },
            (None, _) => Standing::Free { overdue: silence > GRACE },
        }
    }
}

/// Up to `most` of each worker's leases beyond the first `kept`. Every worker finds the same ones,
/// so however many ask at once, nobody is left with less than its share.
fn surplus<'a>(
    loads: &BTreeMap<&str, Load<'a>>,
    kept: usize,
    most: usize,
    random: &mut fastrand::Rng,
) -> Vec<Claim<'a>> {
    let beyond = |load: &Load<'a>| {
        let fixed = load.leases - load.movable.len();
        load.movable.clone().into_iter().skip(kept.saturating_sub(fixed)).take(most)
    };
    let claim = |lease: &'a Lease| match lease.session {
        Some(_) => Claim::Request(lease),
        None => Claim::Take(lease),
    };
    let overloaded = loads.values().filter(|load| load.leases > kept);
    let mut claims: Vec<_> = overloaded.flat_map(beyond).map(claim).collect();
    random.shuffle(&mut claims);
    claims
}

/// Stretches so that the fleet's scans cost no more than its renewals do by default.
/// `jitter`, from 0 to 1, spreads out the workers that started together.
pub fn scan_interval(leases: usize, readable: usize, workers: usize, jitter: f64) -> Duration {
    const LEASES_IN_A_READ_UNIT: usize = 8;
    const READ_UNITS_FOR_THE_PRICE_OF_A_WRITE: f64 = 5.0;
    const RENEWALS_A_SECOND: f64 = 0.3;
    let read_units = (workers * leases.div_ceil(LEASES_IN_A_READ_UNIT)) as f64;
    let affordable =
        readable.max(1) as f64 * RENEWALS_A_SECOND * READ_UNITS_FOR_THE_PRICE_OF_A_WRITE;
    // A large table also takes CPU to parse.
    let parsing = Duration::from_millis(leases as u64);
    Duration::from_secs_f64(read_units / affordable)
        .max(parsing)
        .max(SHORTEST_INTERVAL)
        .mul_f64(1.0 + jitter / 4.0)
}
