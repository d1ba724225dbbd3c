//! `Native::AsyncEngine`: what an `AsyncProducer` has running in one process.

use std::cell::Cell;
use std::time::Duration;

use magnus::rb_sys::AsRawValue;
use magnus::value::{Opaque, ReprValue};
use magnus::{
    DataTypeFunctions, Error, Module, Object, RArray, RModule, Ruby, Thread, TypedData, Value,
    function, gc, method,
};
use telekinesis_core::producer::{Handover, Pass, Producer};
use tokio::time::timeout;

use super::failures::{delivery_error, describe_notice};
use crate::connection::Connection;
use crate::convert::{from_json, to_json};
use crate::process::{Process, ProcessBound};
use crate::wait::wait;

/// No thread has this id.
const NOBODY: u64 = 0;

#[derive(TypedData)]
#[magnus(class = "Telekinesis::Native::AsyncEngine", free_immediately, mark)]
pub struct Engine {
    pub producer: ProcessBound<Producer>,
    pub rejects_when_full: bool,
    stream: String,
    /// The last thread to call, and its id. Marked, so that no other thread can take its address.
    last_caller: Cell<Option<(Opaque<Thread>, u64)>>,
    handler_thread: Cell<u64>,
}

impl DataTypeFunctions for Engine {
    fn mark(&self, marker: &gc::Marker) {
        if let Some((thread, _)) = self.last_caller.get() {
            marker.mark(thread);
        }
    }
}

impl Engine {
    fn new(
        ruby: &Ruby,
        connection: &Connection,
        settings: String,
        rejects_when_full: bool,
    ) -> Result<Self, Error> {
        let (settings, context) = (from_json(ruby, &settings)?, super::context(ruby, connection)?);
        let _runtime = Process::current(ruby)?.runtime.enter();
        Ok(Self {
            stream: context.service.stream().into(),
            producer: ProcessBound::new(Producer::start(settings, context)),
            rejects_when_full,
            last_caller: Cell::new(None),
            handler_thread: Cell::new(NOBODY),
        })
    }

    /// The current thread's `object_id`, which unlike its address is never used again.
    #[inline]
    pub fn caller(&self, ruby: &Ruby) -> Result<u64, Error> {
        let thread = ruby.thread_current();
        match self.last_caller.get() {
            Some((last, id)) if ruby.get_inner(last).as_raw() == thread.as_raw() => Ok(id),
            _ => {
                let id = thread.funcall("__id__", ())?;
                self.last_caller.set(Some((thread.into(), id)));
                Ok(id)
            }
        }
    }

    #[inline]
    pub fn pass_for(&self, caller: u64) -> Pass {
        Pass { overfill: caller == self.handler_thread.get(), ..Pass::default() }
    }

    /// A `DeliveryError`, which takes the held records out of the buffer.
    pub fn hand_back(&self, ruby: &Ruby, held: Option<Handover<'_>>, unqueued: RArray) -> Error {
        // Building the error runs Ruby code, and so perhaps a trap that forks.
        let mut held = ProcessBound::new(held);
        let built = self.forget_dead_threads(ruby).and_then(|()| {
            delivery_error(ruby, &self.stream, held.get().and_then(Option::as_ref), unqueued)
        });
        if let (Ok(_), Some(held)) = (&built, held.get_mut()) {
            held.take().into_iter().for_each(Handover::complete);
        }
        built.map_or_else(|interrupt| interrupt, Error::from)
    }

    pub fn raise_held_for(&self, ruby: &Ruby, caller: u64) -> Result<(), Error> {
        match self.producer.require(ruby)?.hand_over(caller) {
            None => Ok(()),
            held => Err(self.hand_back(ruby, held, ruby.ary_new())),
        }
    }

    fn raise_held(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.raise_held_for(ruby, this.caller(ruby)?)
    }

    /// For a process that is about to end, and its handler's thread with it.
    fn raise_leftovers(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.producer.require(ruby)?.recall_from_handler();
        this.raise_held_for(ruby, NOBODY)
    }

    /// The ledger remembers a thread that lost a record until it is told, which a dead one never is.
    fn forget_dead_threads(&self, ruby: &Ruby) -> Result<(), Error> {
        // Before the list, so that a thread that starts meanwhile is in neither.
        let mut dead = self.producer.require(ruby)?.untold_callers();
        if dead.is_empty() {
            return Ok(());
        }
        for thread in ruby.class_thread().funcall::<_, _, RArray>("list", ())? {
            dead.remove(&thread.funcall("__id__", ())?);
        }
        self.producer.require(ruby)?.forget_callers(&dead);
        Ok(())
    }

    fn flush(ruby: &Ruby, this: &Self, seconds: Option<f64>) -> Result<bool, Error> {
        wait_at_most(ruby, seconds, this.producer.require(ruby)?.flush())
    }

    fn drain(ruby: &Ruby, this: &Self, seconds: Option<f64>) -> Result<bool, Error> {
        let producer = this.producer.require(ruby)?;
        Ok(wait_at_most(ruby, seconds, producer.drained())? && producer.stats().held == 0)
    }

    fn close(ruby: &Ruby, this: &Self, seconds: f64) -> Result<bool, Error> {
        wait(ruby, this.producer.require(ruby)?.close(Duration::from_secs_f64(seconds)))
    }

    fn shutdown(&self) {
        self.producer.get().into_iter().for_each(Producer::shutdown);
    }

    fn is_ours(&self) -> bool {
        self.producer.get().is_some()
    }

    fn is_open(&self) -> bool {
        self.producer.get().is_some_and(Producer::is_open)
    }

    fn is_finished(&self) -> bool {
        self.producer.get().is_none_or(Producer::is_finished)
    }

    fn is_handler_thread(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        Ok(this.is_ours() && this.caller(ruby)? == this.handler_thread.get())
    }

    fn queue_size(ruby: &Ruby, this: &Self) -> Result<usize, Error> {
        Ok(this.producer.require(ruby)?.stats().buffered)
    }

    fn stats(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        Ok(to_json(&this.producer.require(ruby)?.stats()))
    }

    fn empty_stats() -> String {
        to_json(&telekinesis_core::producer::Stats::default())
    }

    fn next_notice(ruby: &Ruby, this: &Self) -> Result<Option<Value>, Error> {
        this.handler_thread.set(this.caller(ruby)?);
        let notice = wait(ruby, this.producer.require(ruby)?.next_notice())?;
        notice.map(|notice| describe_notice(ruby, &notice)).transpose()
    }

    fn finish_notice(&self, taken: bool) {
        self.producer.get().into_iter().for_each(|producer| producer.finish_notice(taken));
    }
}

fn wait_at_most(
    ruby: &Ruby,
    seconds: Option<f64>,
    done: impl Future<Output = ()>,
) -> Result<bool, Error> {
    let patience = seconds.map_or(Duration::MAX, Duration::from_secs_f64);
    wait(ruby, async { timeout(patience, done).await.is_ok() })
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("AsyncEngine", ruby.class_object())?;
    class.define_singleton_method("new", function!(Engine::new, 3))?;
    class.define_singleton_method("empty_stats", function!(Engine::empty_stats, 0))?;
    class.define_method("flush", method!(Engine::flush, 1))?;
    class.define_method("drain", method!(Engine::drain, 1))?;
    class.define_method("close", method!(Engine::close, 1))?;
    class.define_method("shutdown", method!(Engine::shutdown, 0))?;
    class.define_method("raise_held", method!(Engine::raise_held, 0))?;
    class.define_method("raise_leftovers", method!(Engine::raise_leftovers, 0))?;
    class.define_method("ours?", method!(Engine::is_ours, 0))?;
    class.define_method("open?", method!(Engine::is_open, 0))?;
    class.define_method("finished?", method!(Engine::is_finished, 0))?;
    class.define_method("handler_thread?", method!(Engine::is_handler_thread, 0))?;
    class.define_method("queue_size", method!(Engine::queue_size, 0))?;
    class.define_method("stats", method!(Engine::stats, 0))?;
    class.define_method("next_notice", method!(Engine::next_notice, 0))?;
    class.define_method("finish_notice", method!(Engine::finish_notice, 1))
}
