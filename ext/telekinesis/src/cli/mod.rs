//! The native side of the `telekinesis` command.

mod monitor;

use magnus::{Error, RModule, Ruby};

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    monitor::define(ruby, native)
}
