//! The native side of the `telekinesis` command.

mod monitor;
mod relay;

use magnus::{Error, RModule, Ruby};

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    relay::define(native)?;
    monitor::define(ruby, native)
}
