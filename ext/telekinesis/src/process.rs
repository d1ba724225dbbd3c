//! The native state that belongs to one process.
//!
//! A forked child has none of its parent's threads, and hangs if it uses or even drops what they
//! shared. So it leaks all that it inherited and builds its own.

use std::mem;
use std::thread::available_parallelism;

use magnus::{Error, Object, RModule, Ruby, function};
use tokio::runtime::{Builder, Runtime};

use crate::convert::error;
use crate::credentials::ProviderCall;
use crate::mailbox::Mailbox;
use crate::reports::Reports;
use crate::unchecked;
use crate::wait::Doorbells;

/// One Ruby process cannot feed more.
const MOST_THREADS: usize = 4;

pub struct Process {
    pub runtime: Runtime,
    pub doorbells: Doorbells,
    pub reports: Reports,
    pub provider_calls: Mailbox<ProviderCall>,
}

impl Process {
    /// Starts the runtime on first use. The GVL keeps two threads from both doing so.
    pub fn current(ruby: &Ruby) -> Result<&'static Self, Error> {
        if let Some(process) = unchecked::process() {
            return Ok(process);
        }
        // One core is left to Ruby. A thread without a core of its own adds only wake-ups.
        let spare_cores = available_parallelism().map_or(0, |cores| cores.get() - 1);
        let runtime = Builder::new_multi_thread()
            .worker_threads(spare_cores.clamp(1, MOST_THREADS))
            .thread_name("telekinesis-io")
            .enable_all()
            .build()
            .map_err(|cause| error(ruby, format!("cannot start the I/O threads: {cause}")))?;
        let process = Box::leak(Box::new(Self {
            runtime,
            doorbells: Doorbells::default(),
            reports: Reports::default(),
            provider_calls: Mailbox::default(),
        }));
        unchecked::set_process(process);
        Ok(process)
    }
}

/// A value that only the process that made it may use or drop.
pub struct ProcessBound<T> {
    value: Option<T>,
    forks: u64,
}

impl<T> ProcessBound<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), forks: unchecked::forks() }
    }

    /// None in a forked child.
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited())
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        let inherited = self.is_inherited();
        self.value.as_mut().filter(|_| !inherited)
    }

    /// Raises in a forked child.
    pub fn require(&self, ruby: &Ruby) -> Result<&T, Error> {
        self.get().ok_or_else(|| inherited_error(ruby))
    }

    fn is_inherited(&self) -> bool {
        self.forks != unchecked::forks()
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            mem::forget(self.value.take());
        }
    }
}

pub fn inherited_error(ruby: &Ruby) -> Error {
    error(ruby, "this call belongs to the process that this one was forked from")
}

/// A seed for an engine. Thread-local generators would repeat the parent's sequence in a child.
pub fn fresh_seed() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one((std::process::id(), std::time::Instant::now()))
}

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("forks", function!(unchecked::forks, 0))
}
