//! `Native::Worker`: a running consumer.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use magnus::{Error, Module, Object, RModule, Ruby, Value, function, method};
use telekinesis_core::clock::Clock;
use telekinesis_core::consumer::{self, Environment, Stopped};
use tokio_util::sync::CancellationToken;

use super::calls::Calls;
use crate::connection::Connection;
use crate::convert::{define_wrapped, error, error_of, from_json, kinesis_error, to_json};
use crate::process::{Process, ProcessBound, fresh_seed};
use crate::reports;
use crate::wait::wait;

#[magnus::wrap(class = "Telekinesis::Native::Worker", free_immediately)]
pub struct Worker(ProcessBound<Running>);

/// Processors that are written in Rust, for a worker that makes no call to Ruby.
#[magnus::wrap(class = "Telekinesis::Native::Processors", free_immediately)]
pub struct Processors(pub ProcessBound<Arc<dyn consumer::Processors>>);

struct Running {
    worker: consumer::Worker,
    calls: Calls,
    ended: CancellationToken,
    outcome: Arc<OnceLock<Result<Stopped, consumer::Error>>>,
}

impl Worker {
    fn start(
        ruby: &Ruby,
        connection: &Connection,
        table: String,
        settings: String,
        native: Option<&Processors>,
    ) -> Result<Self, Error> {
        let world = environment(ruby, connection, &table)?;
        let calls = Calls::default();
        let processors = match native {
            Some(native) => native.0.require(ruby)?.clone(),
            None => Arc::new(calls.clone()),
        };
        let worker = consumer::Worker::new(from_json(ruby, &settings)?, world, processors);
        let running =
            Running { worker, calls, ended: CancellationToken::new(), outcome: Arc::default() };

        let (worker, outcome) = (running.worker.clone(), running.outcome.clone());
        let announce_end = running.ended.clone().drop_guard();
        Process::current(ruby)?.runtime.spawn(async move {
            let stopped = worker.run().await;
            outcome.get_or_init(|| stopped);
            drop(announce_end);
        });
        Ok(Self(ProcessBound::new(running)))
    }

    pub fn engine(&self, ruby: &Ruby) -> Result<consumer::Worker, Error> {
        Ok(self.0.require(ruby)?.worker.clone())
    }

    /// None once the worker has ended.
    fn next_call(ruby: &Ruby, this: &Self) -> Result<Option<Value>, Error> {
        let Running { calls, ended, .. } = this.0.require(ruby)?;
        let call = wait(ruby, ended.run_until_cancelled(calls.0.take()))?;
        if call.is_none() {
            // A waiting call refers to the worker, which refers to the mailbox.
            calls.0.clear();
        }
        Ok(call.map(|call| call.into_ruby(ruby)))
    }

    fn stop(&self, seconds: Option<f64>) {
        self.0.get().inspect(|running| running.worker.stop(seconds.map(Duration::from_secs_f64)));
    }

    fn stats(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        Ok(to_json(&this.0.require(ruby)?.worker.stats()))
    }

    fn is_stopping(&self) -> bool {
        self.0.get().is_none_or(|running| running.worker.is_stopping())
    }

    fn stopped_in_time(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        Ok(this.0.require(ruby)?.outcome.get() != Some(&Ok(Stopped::OutOfTime)))
    }

    /// For a worker that has ended.
    fn raise_failure(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        match this.0.require(ruby)?.outcome.get() {
            Some(Ok(_)) => Ok(()),
            Some(Err(failure)) => Err(consumer_error(ruby, failure)),
            None => Err(error(ruby, "internal error: the consumer panicked")),
        }
    }
}

pub fn environment(
    ruby: &Ruby,
    connection: &Connection,
    table: &str,
) -> Result<Environment, Error> {
    Ok(Environment {
        service: connection.stream_service(ruby)?,
        store: connection.lease_store(ruby, table)?,
        events: reports::events(),
        clock: Clock::System,
        seed: fresh_seed(),
    })
}

pub fn consumer_error(ruby: &Ruby, failure: &consumer::Error) -> Error {
    match failure {
        consumer::Error::Service { action, cause } => kinesis_error(ruby, action, cause),
        consumer::Error::StreamMismatch { .. } => {
            error_of(ruby, "Telekinesis::Consumer::StreamMismatchError", failure.to_string())
        }
        _ => error(ruby, failure.to_string()),
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    define_wrapped::<Processors>(ruby, native, "Processors")?;
    let class = define_wrapped::<Worker>(ruby, native, "Worker")?;
    class.define_singleton_method("start", function!(Worker::start, 4))?;
    class.define_method("next_call", method!(Worker::next_call, 0))?;
    class.define_method("stop", method!(Worker::stop, 1))?;
    class.define_method("stats", method!(Worker::stats, 0))?;
    class.define_method("stopping?", method!(Worker::is_stopping, 0))?;
    class.define_method("stopped_in_time?", method!(Worker::stopped_in_time, 0))?;
    class.define_method("raise_failure", method!(Worker::raise_failure, 0))
}
