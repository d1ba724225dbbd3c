//! The native side of the `telekinesis` command.

mod admin;
mod monitor;
mod relay;
mod tail;
mod upload;

use magnus::{Error, RModule, Ruby};

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    relay::define(native)?;
    admin::define(ruby, native)?;
    monitor::define(ruby, native)?;
    tail::define(native)?;
    upload::define(ruby, native)
}
