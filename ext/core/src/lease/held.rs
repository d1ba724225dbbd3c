//! A lease while this worker holds it: renewal, checkpoints and release.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::table::next_version;
use super::{Checkpoint, Lease, LeaseTable, item};
use crate::ShardId;
use crate::backoff::Backoff;
use crate::error::Result;
use crate::lease_store::Update;

const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Why this worker may no longer act on the shard.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LeaseLost(pub String);

pub struct HeldLease {
    table: LeaseTable,
    failover: Duration,
    seed: u64,
    state: Mutex<State>,
    /// One write at a time, since each is conditional on the one before.
    writing: tokio::sync::Mutex<()>,
    renew_now: Notify,
    leaving: CancellationToken,
}

struct State {
    lease: Lease,
    /// When the last write that passed was sent. Nobody saw its counter earlier than that, so
    /// nobody can find the lease expired until the failover time has run from here.
    renewed_at: Instant,
    /// When the next counter was first sent, if it has been. Any of the attempts may pass.
    next_sent_at: Option<Instant>,
    lost: Option<LeaseLost>,
}

impl HeldLease {
    /// `leaving` is cancelled when the lease is lost, or when another worker asks for it.
    pub fn new(
        table: LeaseTable,
        lease: Lease,
        taken_at: Instant,
        failover: Duration,
        leaving: CancellationToken,
        seed: u64,
    ) -> Self {
        let state =
            Mutex::new(State { lease, renewed_at: taken_at, next_sent_at: None, lost: None });
        let (writing, renew_now) = Default::default();
        Self { table, failover, seed, state, writing, renew_now, leaving }
    }

    pub fn lease(&self) -> Lease {
        self.state.lock().lease.clone()
    }

    pub fn stored_checkpoint(&self) -> Checkpoint {
        self.state.lock().lease.checkpoint.clone()
    }

    pub fn leaving(&self) -> &CancellationToken {
        &self.leaving
    }

    /// Reads the clock itself, since after a pause of the process the renewer may wake later.
    pub fn ensure_held(&self) -> Result<(), LeaseLost> {
        if Instant::now() >= self.expires_at() {
            return Err(self.lose(format!("it was not renewed within {:.0?}", self.failover)));
        }
        self.state.lock().lost.clone().map_or(Ok(()), Err)
    }

    /// Stops all writes for good. The first reason stands.
    pub fn lose(&self, reason: impl Into<String>) -> LeaseLost {
        let lost = self.state.lock().lost.get_or_insert_with(|| LeaseLost(reason.into())).clone();
        self.leaving.cancel();
        lost
    }

    /// A scan can be stale, so what it shows only hastens the renewal that finds out for sure.
    pub fn compare_with(&self, scanned: &Lease) {
        let ours = &self.state.lock().lease;
        let differs = scanned.session != ours.session || scanned.requested_by != ours.requested_by;
        if differs && scanned.counter >= ours.counter {
            self.renew_now.notify_one();
        }
    }

    /// Returns once the lease is lost or released.
    pub async fn keep_renewing(&self) {
        let due = || self.state.lock().renewed_at + self.failover / 3;
        loop {
            tokio::select! {
                biased;
                () = self.renew_now.notified() => {}
                // A checkpoint in the meantime counts as a renewal.
                () = sleep_until(due()) => if Instant::now() < due() { continue },
            }
            let counter = self.state.lock().lease.counter;
            if self
                .write(|lease| (lease.counter == counter).then(|| next_version(lease)))
                .await
                .is_err()
            {
                return;
            }
        }
    }

    /// Writes nothing if the stored checkpoint is that far already.
    pub async fn checkpoint(&self, at: &Checkpoint, children: &[ShardId]) -> Result<(), LeaseLost> {
        self.write(|lease| {
            let mut update = (lease.checkpoint < *at).then(|| next_version(lease))?;
            update.set.extend(item::checkpoint(at));
            update.set.push((item::OWNER_SWITCHES, item::number(0)));
            update.set.extend(item::shard_ids(children).map(|ids| (item::CHILDREN, ids)));
            update.remove.extend(item::PENDING_CHECKPOINT);
            Some(update)
        })
        .await
    }

    /// If this fails, the lease expires instead.
    pub async fn release(&self) {
        let unowned = |lease: &Lease| {
            Some(Update { remove: vec![item::OWNER, item::SESSION], ..next_version(lease) })
        };
        self.write(unowned).await.ok();
    }

    fn expires_at(&self) -> Instant {
        self.state.lock().renewed_at + self.failover
    }

    /// Tries for as long as the lease lasts. `change` gives None if there is nothing left to write.
    async fn write(&self, change: impl Fn(&Lease) -> Option<Update>) -> Result<(), LeaseLost> {
        let _turn = self.writing.lock().await;
        let mut backoff = Backoff::new(FIRST_PAUSE, self.failover / 10, self.seed);
        let mut last_error = None;
        let attempts = async {
            loop {
                self.ensure_held()?;
                let lease = self.lease();
                let Some(update) = change(&lease) else { return Ok(()) };
                match self.attempt(&lease, &update).await {
                    Ok(true) => return Ok(()),
                    Ok(false) => {}
                    Err(error) => last_error = Some(error),
                }
                backoff.pause().await;
            }
        };
        let written = timeout_at(self.expires_at(), attempts).await;
        written.unwrap_or_else(|_| {
            let cause = last_error.map_or("no reply".into(), |error| error.to_string());
            Err(self.lose(format!("table {} could not be written ({cause})", self.table.name())))
        })
    }

    /// Whether the write passed.
    async fn attempt(&self, lease: &Lease, update: &Update) -> Result<bool> {
        let sent_at = Instant::now();
        self.state.lock().next_sent_at.get_or_insert(sent_at);
        if let Some(written) = self.table.update(&lease.shard, update).await? {
            self.state.lock().next_sent_at = Some(sent_at);
            self.adopt(written);
            return Ok(true);
        }
        // Either the lease has been taken, or an earlier write of ours passed and its reply was lost.
        match self.table.get(&lease.shard).await? {
            Some(stored) => self.adopt(stored),
            None => drop(self.lose("it was deleted")),
        }
        Ok(false)
    }

    fn adopt(&self, stored: Lease) {
        // A KCL 3 leader names a new owner without raising the counter, which leaves the session.
        let ours = self.lease();
        if stored.session != ours.session || stored.owner != ours.owner {
            let reason = stored.owner.map(|owner| format!("worker {owner} has taken it"));
            self.lose(reason.unwrap_or_else(|| "it has been released".into()));
            return;
        }
        if stored.requested_by.is_some() {
            self.leaving.cancel();
        }
        let state = &mut *self.state.lock();
        if stored.counter > state.lease.counter {
            state.renewed_at = state.next_sent_at.take().unwrap_or(state.renewed_at);
        }
        state.lease = stored;
    }
}
