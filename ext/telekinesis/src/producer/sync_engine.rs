//! `Native::SyncEngine`: what a `SyncProducer` has in one process.

use std::sync::Arc;

use bytes::Bytes;
use magnus::{Error, IntoValue, Module, Object, RArray, RModule, Ruby, Value, function, method};
use telekinesis_core::Entry;
use telekinesis_core::producer::{Admission, Pass, SyncProducer};
use tokio_util::task::AbortOnDropHandle;

use super::failures::tuple;
use super::put::put_waiting;
use super::strings::{Pairs, Strings};
use crate::connection::Connection;
use crate::convert::{error, from_json, service_error};
use crate::process::{Process, ProcessBound, inherited_error};
use crate::wait::wait;

#[magnus::wrap(class = "Telekinesis::Native::SyncEngine", free_immediately)]
struct SyncEngine(ProcessBound<Arc<SyncProducer>>);

impl SyncEngine {
    fn new(ruby: &Ruby, connection: &Connection, settings: String) -> Result<Self, Error> {
        let (settings, context) = (from_json(ruby, &settings)?, super::context(ruby, connection)?);
        Ok(Self(ProcessBound::new(Arc::new(SyncProducer::new(settings, context)))))
    }

    fn is_ours(&self) -> bool {
        self.0.get().is_some()
    }

    /// The shard id and the sequence number, or else the error.
    fn put(
        ruby: &Ruby,
        this: &Self,
        key: Value,
        value: Value,
        explicit_hash_key: Option<u128>,
    ) -> Result<Value, Error> {
        let entry = Strings::new(ruby, key, value)?.check(ruby)?.offer(0, |offer| Entry {
            partition_key: String::from_utf8_lossy(offer.key).into_owned().into(),
            data: Bytes::copy_from_slice(offer.data),
            explicit_hash_key,
        });
        let producer = this.0.require(ruby)?.clone();
        let sending = async move { producer.put(&entry).await };
        let task = AbortOnDropHandle::new(Process::current(ruby)?.runtime.spawn(sending));
        match wait(ruby, task)?.map_err(|cause| error(ruby, format!("internal error: {cause}")))? {
            Ok(at) => Ok((&*at.shard_id, at.sequence_number.as_str()).into_value_with(ruby)),
            Err(cause) => service_error(ruby, &cause),
        }
    }

    /// A tuple for each record that was not confirmed, and the error if a request failed for good.
    fn put_all(ruby: &Ruby, this: &Self, pairs: RArray) -> Result<(RArray, Option<Value>), Error> {
        let pairs = Pairs::new(ruby, pairs)?;
        let mut job = {
            let _runtime = Process::current(ruby)?.runtime.enter();
            ProcessBound::new(Some(this.0.require(ruby)?.begin_job()))
        };
        let mut accepted = 0;
        while accepted < pairs.len() {
            let record = pairs.strings(ruby, accepted)?;
            let producer = job.require(ruby)?.as_ref().expect("it is unfinished").producer();
            if put_waiting(ruby, producer, record, 0, Pass::default())? != Admission::Accepted {
                break;
            }
            accepted += 1;
        }
        let job = job.get_mut().and_then(Option::take).ok_or_else(|| inherited_error(ruby))?;
        let failures = wait(ruby, job.finish())?;

        let given_up = failures.records.iter().map(|(index, error)| (*index as usize, error));
        let never_accepted = failures
            .request
            .iter()
            .flat_map(|error| (accepted..pairs.len()).map(move |index| (index, error)));
        let tuples = given_up
            .chain(never_accepted)
            .map(|(index, error)| Ok(tuple(ruby, pairs.pair(ruby, index)?, error)));
        let tuples = ruby.ary_try_from_iter::<_, _, Error>(tuples)?;
        Ok((tuples, failures.request.map(|cause| service_error(ruby, &cause)).transpose()?))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("SyncEngine", ruby.class_object())?;
    class.define_singleton_method("new", function!(SyncEngine::new, 2))?;
    class.define_method("ours?", method!(SyncEngine::is_ours, 0))?;
    class.define_method("put", method!(SyncEngine::put, 3))?;
    class.define_method("put_all", method!(SyncEngine::put_all, 1))
}
