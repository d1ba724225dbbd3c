//! `Native.tail`: a stream as lines. Ruby writes them, since it knows how to wait for a pipe.

use magnus::{Error, Object, RModule, Ruby, Value, function};
use telekinesis_relay::tail;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::connection::Connection;
use crate::consumer::worker::consumer_error;
use crate::convert::{error, from_json};
use crate::process::{Process, fresh_seed};
use crate::wait::wait;

/// Yields the lines of each batch as one string.
fn tail(ruby: &Ruby, connection: &Connection, options: String) -> Result<(), Error> {
    let (output, mut batches) = mpsc::channel(1);
    let (options, service) = (from_json(ruby, &options)?, connection.stream_service(ruby)?);
    let reading = tail::run(options, service, fresh_seed(), output);
    let reading = AbortOnDropHandle::new(Process::current(ruby)?.runtime.spawn(reading));

    while let Some(lines) = wait(ruby, batches.recv())? {
        ruby.yield_value::<_, Value>(ruby.str_from_slice(&lines))?;
    }
    let outcome = wait(ruby, reading)?.map_err(|panic| error(ruby, panic.to_string()))?;
    outcome.map_err(|failure| consumer_error(ruby, &failure))
}

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("tail", function!(tail, 2))
}
