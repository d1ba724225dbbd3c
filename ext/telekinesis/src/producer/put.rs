//! The ways into an `AsyncProducer`'s buffer.

use std::hint::black_box;

use magnus::rb_sys::AsRawValue;
use magnus::value::{LazyId, ReprValue};
use magnus::{
    Error, Module, Object, RArray, RClass, RModule, RObject, Ruby, TryConvert, Value, method,
};
use telekinesis_core::ServiceError;
use telekinesis_core::producer::{Admission, Load, Pass, Producer};

use super::engine::Engine;
use super::failures::tuple;
use super::strings::{Pairs, Strings};
use crate::process::ProcessBound;
use crate::wait::wait;

static ENGINE: LazyId = LazyId::new("@engine");

/// `AsyncProducer#put`. While the buffer has room it runs no Ruby code and makes no Ruby object.
fn put(ruby: &Ruby, owner: RObject, key: Value, value: Value) -> Result<bool, Error> {
    let record = Strings::new(ruby, key, value)?.check(ruby)?;
    let mut current: Option<Value> = owner.ivar_get(*ENGINE)?;
    loop {
        if let Some(engine) = current {
            let queued = put_into(ruby, TryConvert::try_convert(engine)?, record)?;
            // Keeps it on the stack, where the GC sees it, since the owner may let go of it.
            black_box(engine);
            if let Some(queued) = queued {
                return Ok(queued);
            }
        }
        current = owner.funcall("open_engine", ())?;
        if current.is_none() {
            return Ok(false);
        }
    }
}

/// None if this engine takes no more.
#[inline]
fn put_into(ruby: &Ruby, engine: &Engine, record: Strings) -> Result<Option<bool>, Error> {
    let caller = engine.caller(ruby)?;
    let Some(producer) = engine.producer.get() else { return Ok(None) };
    let pass = engine.pass_for(caller);
    loop {
        let admission = match engine.rejects_when_full {
            true => record.offer(caller, |offer| producer.put(offer, pass)),
            false => put_waiting(ruby, producer, record, caller, pass)?,
        };
        match admission {
            Admission::Accepted => return Ok(Some(true)),
            Admission::Closed => return Ok(None),
            _ if engine.rejects_when_full => {
                producer.count_rejected(1);
                return Ok(Some(false));
            }
            _ => engine.raise_held_for(ruby, caller)?,
        }
    }
}

/// Never answers `Full`.
#[inline]
pub fn put_waiting(
    ruby: &Ruby,
    producer: &Producer,
    record: Strings,
    caller: u64,
    pass: Pass,
) -> Result<Admission, Error> {
    loop {
        match record.offer(caller, |offer| producer.put(offer, pass)) {
            Admission::Full => wait(ruby, producer.room(record.size(), pass))?,
            answer => return Ok(answer),
        }
    }
}

/// Yields, and keeps `put_pairs` working meanwhile even after `shutdown`. Nil if it is too late.
fn batch(ruby: &Ruby, engine: &Engine) -> Result<Option<Value>, Error> {
    let batch = engine.producer.get().and_then(Producer::begin_batch).map(ProcessBound::new);
    batch.map(|_open_until_it_returns| ruby.yield_values(())).transpose()
}

fn put_pairs(ruby: &Ruby, engine: &Engine, pairs: RArray) -> Result<bool, Error> {
    let (pairs, caller) = (Pairs::new(ruby, pairs)?, engine.caller(ruby)?);
    let pass = Pass { after_shutdown: true, ..engine.pass_for(caller) };
    if engine.rejects_when_full && !pass.overfill {
        return put_all_or_none(ruby, engine, pairs, caller);
    }
    for index in 0..pairs.len() {
        let record = pairs.strings(ruby, index)?;
        let producer = engine.producer.require(ruby)?;
        let reason = match put_waiting(ruby, producer, record, caller, pass)? {
            Admission::Accepted => continue,
            Admission::Closed => "the producer closed before it could be queued",
            _ => "the buffer was full of given-up records",
        };
        return Err(hand_back_rest(ruby, engine, pairs, index, reason)?);
    }
    Ok(true)
}

fn put_all_or_none(ruby: &Ruby, engine: &Engine, pairs: Pairs, caller: u64) -> Result<bool, Error> {
    // `to_s` can let other threads run, so all of that comes before the look at the buffer.
    let converted = ruby.ary_new_capa(2 * pairs.len());
    let mut load = Load::default();
    for index in 0..pairs.len() {
        let record = pairs.strings(ruby, index)?;
        converted.cat(&[record.key, record.value])?;
        load += Load::one(record.size());
    }
    let producer = engine.producer.require(ruby)?;
    if load.records > 0 && !producer.has_room(load) {
        producer.count_rejected(load.records);
        return Ok(false);
    }
    let pass = Pass { overfill: true, after_shutdown: true };
    for index in 0..load.records {
        let at = 2 * index as isize;
        let record = Strings::new(ruby, converted.entry(at)?, converted.entry(at + 1)?)?;
        if record.offer(caller, |offer| producer.put(offer, pass)) != Admission::Accepted {
            let reason = "the producer closed before it could be queued";
            return Err(hand_back_rest(ruby, engine, pairs, index, reason)?);
        }
    }
    Ok(true)
}

/// The caller cannot tell how far `put_all` got, so the error carries the pairs that it did not take.
fn hand_back_rest(
    ruby: &Ruby,
    engine: &Engine,
    pairs: Pairs,
    from: usize,
    reason: &str,
) -> Result<Error, Error> {
    let error = ServiceError::new("NotQueued", reason);
    let rest = (from..pairs.len()).map(|index| Ok(tuple(ruby, pairs.pair(ruby, index)?, &error)));
    let rest = ruby.ary_try_from_iter::<_, _, Error>(rest)?;
    let caller = engine.caller(ruby)?;
    Ok(engine.hand_back(ruby, engine.producer.require(ruby)?.hand_over(caller), rest))
}

/// Sets `@engine` unless another thread has replaced `stale` already. No thread can run in between.
fn install(owner: RObject, stale: Value, engine: Value) -> Result<bool, Error> {
    let unchanged = owner.ivar_get::<_, Value>(*ENGINE)?.as_raw() == stale.as_raw();
    if unchanged {
        owner.ivar_set(*ENGINE, engine)?;
    }
    Ok(unchanged)
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let engine: RClass = native.const_get("AsyncEngine")?;
    engine.define_method("batch", method!(batch, 0))?;
    engine.define_method("put_pairs", method!(put_pairs, 1))?;

    let producers = ruby.define_module("Telekinesis")?.define_module("Producer")?;
    let class = producers.define_class("AsyncProducer", ruby.class_object())?;
    class.define_method("put", method!(put, 2))?;
    class.define_private_method("install", method!(install, 2))
}
