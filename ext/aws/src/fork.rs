//! Lets a fork wait for a moment when no thread is inside the SDK.
//!
//! The SDK sets up many things once in a process, each behind a lock. A child forked while another
//! thread holds one would wait on it for ever. The three functions are handlers for
//! `pthread_atfork`; they use atomics, since a lock here would be just such a lock.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

static FORKING: AtomicUsize = AtomicUsize::new(0);
static INSIDE: AtomicUsize = AtomicUsize::new(0);

const PAUSE: Duration = Duration::from_micros(100);
/// A visit lasts milliseconds and never waits for I/O. But the SDK itself may be the one forking,
/// to run a `credential_process` where there is no `posix_spawn`.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub fn prepare() {
    FORKING.fetch_add(1, SeqCst);
    let began = Instant::now();
    while INSIDE.load(SeqCst) > 0 && began.elapsed() < LONGEST_WAIT {
        sleep(PAUSE);
    }
}

pub fn resume_in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

pub fn resume_in_child() {
    FORKING.store(0, SeqCst);
    INSIDE.store(0, SeqCst);
}

/// Polls the SDK's future only while no fork is under way. Calls must not nest.
pub(crate) async fn between_forks<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|task| {
        let _visit = Visit::begin();
        work.as_mut().poll(task)
    })
    .await
}

struct Visit;

impl Visit {
    fn begin() -> Self {
        loop {
            INSIDE.fetch_add(1, SeqCst);
            if FORKING.load(SeqCst) == 0 {
                return Self;
            }
            INSIDE.fetch_sub(1, SeqCst);
            sleep(PAUSE);
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}
