//! The callers' side of a producer. Every wait here is safe to cancel.

use std::collections::BTreeSet;
use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::driver::Driver;
use super::ledger::{Admission, Ledger, Pass, Phase, Stats};
use super::record::{Failed, Load, Notice, Offer};
use super::warnings::Warnings;
use super::{Context, Settings};

/// How long past the deadline of `close` a handler has for the records given up then.
const HANDLER_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Shared {
    /// Not parking_lot's: its waiters share a global table, which a fork can copy while locked.
    ledger: Mutex<Ledger>,
    pub for_driver: Notify,
    pub for_callers: Notify,
    pub for_handler: Notify,
}

impl Shared {
    #[inline]
    pub fn lock(&self) -> Locked<'_> {
        let ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        Locked { ledger: Some(ledger), for_driver: &self.for_driver }
    }

    /// For a change that a waiting caller or the handler may care about.
    pub fn update<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.lock();
        let result = change(&mut ledger);
        let (has_news, closing) = (ledger.has_notices(), ledger.phase > Phase::Open);
        drop(ledger);
        self.for_callers.notify_waiters();
        if has_news || closing {
            self.for_handler.notify_waiters();
        }
        result
    }

    async fn until<T>(&self, news: &Notify, mut test: impl FnMut(&mut Ledger) -> Option<T>) -> T {
        loop {
            let changed = news.notified();
            if let Some(found) = test(&mut self.lock()) {
                return found;
            }
            changed.await;
        }
    }

    async fn until_true(&self, test: impl Fn(&Ledger) -> bool) {
        self.until(&self.for_callers, |ledger| test(ledger).then_some(())).await;
    }
}

/// Wakes the driver if need be, after unlocking so that it does not wake only to wait.
pub(super) struct Locked<'a> {
    ledger: Option<MutexGuard<'a, Ledger>>,
    for_driver: &'a Notify,
}

impl Deref for Locked<'_> {
    type Target = Ledger;

    #[inline]
    fn deref(&self) -> &Ledger {
        self.ledger.as_ref().expect("it is locked until dropped")
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Ledger {
        self.ledger.as_mut().expect("it is locked until dropped")
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.ledger.take().is_some_and(|mut ledger| mem::take(&mut ledger.wake_driver)) {
            self.for_driver.notify_one();
        }
    }
}

/// Buffers records and sends them in the background. Once dropped, it still sends what it has.
pub struct Producer(pub(super) Arc<Shared>);

impl Producer {
    /// Spawns the driver on the current runtime.
    pub fn start(settings: Settings, context: Context) -> Self {
        Self::start_sharing(settings, context, Arc::default())
    }

    pub(super) fn start_sharing(
        settings: Settings,
        context: Context,
        warnings: Arc<Warnings>,
    ) -> Self {
        let shared = Arc::new(Shared {
            ledger: Mutex::new(Ledger::new(settings.clone(), context.service.stream())),
            for_driver: Notify::new(),
            for_callers: Notify::new(),
            for_handler: Notify::new(),
        });
        tokio::spawn(Driver::new(shared.clone(), settings, context, warnings).run());
        Self(shared)
    }

    /// Never waits. A record that fails [`Offer::check`] is accepted, and then given up.
    #[inline]
    pub fn put(&self, offer: Offer<'_>, pass: Pass) -> Admission {
        self.0.lock().put(offer, pass)
    }

    /// Whether all of this would be accepted now, as part of a batch.
    pub fn has_room(&self, load: Load) -> bool {
        let pass = Pass { after_shutdown: true, ..Pass::default() };
        self.0.lock().admission(load, pass) == Admission::Accepted
    }

    /// Waits until a put of this size would get an answer other than `Full`.
    pub async fn room(&self, size: usize, pass: Pass) {
        let _waiting = Waiting::new(&self.0, size);
        let is_answered = |ledger: &mut Ledger| {
            (ledger.admission(Load::one(size), pass) != Admission::Full).then_some(())
        };
        self.0.until(&self.0.for_callers, is_answered).await;
    }

    /// For a caller that would not wait for room.
    pub fn count_rejected(&self, records: usize) {
        self.0.lock().stats.rejected += records as u64;
    }

    /// None after `shutdown`.
    pub fn begin_batch(&self) -> Option<Batch> {
        let mut ledger = self.0.lock();
        (ledger.phase == Phase::Open).then(|| {
            ledger.open_batches += 1;
            Batch(self.0.clone())
        })
    }

    /// Waits until each record accepted before the call is confirmed, handled or held.
    pub fn flush(&self) -> impl Future<Output = ()> {
        let mark = self.0.lock().begin_flush();
        self.0.until_true(move |ledger| ledger.is_flushed(mark))
    }

    /// Waits until every record is confirmed, handled or held, including those yet to be put.
    pub async fn drained(&self) {
        let is_drained = |ledger: &mut Ledger| {
            ledger.hurry();
            ledger.is_drained().then_some(())
        };
        self.0.until(&self.0.for_callers, is_drained).await;
    }

    /// Stops accepting, and drains in the background.
    pub fn shutdown(&self) {
        self.0.update(|ledger| ledger.advance_to(Phase::Draining));
    }

    /// Returns whether it drained in time. If not, what was unconfirmed has been given up.
    pub async fn close(&self, patience: Duration) -> bool {
        self.shutdown();
        if timeout(patience, self.drained()).await.is_ok() {
            return true;
        }
        self.abandon();
        self.0.until_true(|ledger| ledger.phase == Phase::Stopped).await;
        if timeout(HANDLER_GRACE, self.drained()).await.is_err() {
            self.0.update(Ledger::withdraw_notices);
        }
        false
    }

    pub(super) fn abandon(&self) {
        self.0.update(|ledger| ledger.advance_to(Phase::Abandoning));
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().phase == Phase::Open
    }

    /// Whether it is closed and answers for no record.
    pub fn is_finished(&self) -> bool {
        let ledger = self.0.lock();
        ledger.phase > Phase::Open && ledger.is_drained() && ledger.stats().held == 0
    }

    pub fn stats(&self) -> Stats {
        self.0.lock().stats()
    }

    /// The handler's next call, repeated until `finish_notice`. None when there will be no more.
    pub async fn next_notice(&self) -> Option<Notice> {
        let next = |ledger: &mut Ledger| match ledger.next_notice() {
            None if ledger.phase < Phase::Stopped => None,
            notice => Some(notice),
        };
        self.0.until(&self.0.for_handler, next).await
    }

    /// Records that the handler has not `taken` are held.
    pub fn finish_notice(&self, taken: bool) {
        self.0.update(|ledger| ledger.finish_notice(taken));
    }

    /// Holds all that the handler has not finished with, though it may yet take some of it.
    pub fn recall_from_handler(&self) {
        self.0.update(|ledger| {
            ledger.finish_notice(false);
            ledger.withdraw_notices();
        });
    }

    /// What this caller must be told of records that were given up and held, if anything.
    pub fn hand_over(&self, caller: u64) -> Option<Handover<'_>> {
        let (records, untold) = self.0.lock().take_held(caller);
        (!records.is_empty() || untold > 0).then(|| Handover {
            shared: &self.0,
            records,
            caller,
            untold,
        })
    }

    /// The callers for which `hand_over` has news.
    pub fn untold_callers(&self) -> BTreeSet<u64> {
        self.0.lock().untold.keys().copied().collect()
    }

    /// For callers that no longer exist.
    pub fn forget_callers(&self, callers: &BTreeSet<u64>) {
        self.0.lock().untold.retain(|caller, _| !callers.contains(caller));
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.shutdown();
    }
}

/// While one exists, a draining producer waits for puts with [`Pass::after_shutdown`].
pub struct Batch(Arc<Shared>);

impl Drop for Batch {
    fn drop(&mut self) {
        self.0.update(|ledger| {
            ledger.open_batches -= 1;
            ledger.wake_driver |= ledger.phase > Phase::Open;
        });
    }
}

/// Held records on their way to a caller. Unless it is completed, they are held again.
pub struct Handover<'a> {
    shared: &'a Shared,
    pub records: Vec<Failed>,
    caller: u64,
    untold: usize,
}

impl Handover<'_> {
    /// How many of the caller's given-up records were handed to someone else.
    pub fn handed_to_others(&self) -> usize {
        let own = self.records.iter().filter(|it| it.record.origin.caller == self.caller);
        self.untold.saturating_sub(own.count())
    }

    pub fn complete(mut self) {
        let records = mem::take(&mut self.records);
        self.untold = 0;
        self.shared.lock().forget_held(&records);
    }
}

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        let records = mem::take(&mut self.records);
        self.shared.update(|ledger| ledger.restore_held(records, self.caller, self.untold));
    }
}

/// A caller's claim on the room that it waits for.
struct Waiting<'a>(&'a Shared, usize);

impl<'a> Waiting<'a> {
    fn new(shared: &'a Shared, size: usize) -> Self {
        shared.lock().waiting.push(size);
        Self(shared, size)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut ledger = self.0.lock();
        let place = ledger.waiting.iter().position(|&size| size == self.1);
        ledger.waiting.swap_remove(place.expect("the claim was made"));
        let held_others_back = ledger.waiting.iter().any(|&size| size < self.1);
        drop(ledger);
        if held_others_back {
            self.0.for_callers.notify_waiters();
        }
    }
}
