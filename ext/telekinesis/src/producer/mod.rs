//! The native side of both producers.

mod engine;
mod failures;
mod put;
mod strings;
mod sync_engine;

use magnus::{Error, RModule, Ruby};
use telekinesis_core::producer::Context;

use crate::connection::Connection;
use crate::process::fresh_seed;
use crate::reports;

pub fn context(ruby: &Ruby, connection: &Connection) -> Result<Context, Error> {
    let service = connection.stream_service(ruby)?;
    Ok(Context { service, events: reports::events(), seed: fresh_seed() })
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    engine::define(ruby, native)?;
    put::define(ruby, native)?;
    sync_engine::define(ruby, native)
}
