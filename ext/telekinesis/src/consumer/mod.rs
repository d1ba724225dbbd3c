//! The consumer, as Ruby sees it.

mod calls;
mod checkpointer;
pub mod record;
pub mod worker;

use magnus::{Error, RModule, Ruby};

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    calls::define(ruby, native)?;
    checkpointer::define(ruby, native)?;
    record::define(ruby, native)?;
    worker::define(ruby, native)
}
