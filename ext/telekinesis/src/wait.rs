//! Awaiting a future from a Ruby thread.
//!
//! The thread polls the future itself and, between polls, has Ruby wait on a socket that the waker
//! writes to. Ruby knows how to wait for I/O: it releases the GVL, lets signals, `Timeout` and
//! `Thread#kill` through, and yields to a fiber scheduler.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use magnus::{Error, Ruby};
use parking_lot::Mutex;

use crate::convert::error;
use crate::process::{Process, ProcessBound, inherited_error};

const MOST_SPARE_DOORBELLS: usize = 16;

/// An interrupt drops the future, so it must be safe to cancel. It is polled with the GVL held,
/// so heavy work belongs in a spawned task. Timers must be made inside it, where a runtime is set.
pub fn wait<T>(ruby: &Ruby, future: impl Future<Output = T>) -> Result<T, Error> {
    let process = Process::current(ruby)?;
    let doorbell = process
        .doorbells
        .take()
        .map_err(|cause| error(ruby, format!("cannot open a socket pair to wait on: {cause}")))?;
    let waker = Waker::from(doorbell.clone());
    // A trap handler or another fiber may fork while this one waits.
    let mut future = ProcessBound::new(Box::pin(AssertUnwindSafe(future).catch_unwind()));

    let mut rung = false;
    loop {
        let future = future.get_mut().ok_or_else(|| inherited_error(ruby))?;
        if rung {
            doorbell.silence();
        }
        let polled = {
            let _runtime = process.runtime.enter();
            future.poll_unpin(&mut Context::from_waker(&waker))
        };
        if let Poll::Ready(outcome) = polled {
            process.doorbells.put_back(doorbell);
            return outcome.map_err(|_| error(ruby, "internal error: the native code panicked"));
        }
        ruby.thread_wait_fd(&doorbell.heard)?;
        rung = true;
    }
}

/// A late ring from an earlier wait only costs the next one a poll, so doorbells can be reused.
#[derive(Default)]
pub struct Doorbells(Mutex<Vec<Arc<Doorbell>>>);

impl Doorbells {
    fn take(&self) -> io::Result<Arc<Doorbell>> {
        self.0.lock().pop().map_or_else(|| Doorbell::new().map(Arc::new), Ok)
    }

    fn put_back(&self, doorbell: Arc<Doorbell>) {
        let mut spare = self.0.lock();
        if spare.len() < MOST_SPARE_DOORBELLS {
            spare.push(doorbell);
        }
    }
}

struct Doorbell {
    rung: UnixStream,
    heard: UnixStream,
}

impl Doorbell {
    fn new() -> io::Result<Self> {
        let (rung, heard) = UnixStream::pair()?;
        rung.set_nonblocking(true)?;
        heard.set_nonblocking(true)?;
        Ok(Self { rung, heard })
    }

    fn silence(&self) {
        let _ = (&self.heard).read(&mut [0; 256]);
    }
}

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        // A full socket is ringing already.
        let _ = (&self.rung).write(&[0]);
    }
}
