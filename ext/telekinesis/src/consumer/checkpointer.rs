//! `Native::Checkpointer`.

use magnus::{Error, Module, RModule, Ruby, method};
use telekinesis_core::consumer::{self, CheckpointError, Through};
use telekinesis_core::lease::Position;

use crate::convert::{define_wrapped, error_of};
use crate::process::ProcessBound;
use crate::wait::wait;

#[magnus::wrap(class = "Telekinesis::Native::Checkpointer", free_immediately)]
pub struct Checkpointer(pub ProcessBound<consumer::Checkpointer>);

impl Checkpointer {
    fn through_batch(ruby: &Ruby, this: &Self, current: bool) -> Result<(), Error> {
        this.checkpoint(ruby, if current { Through::Delivered } else { Through::Returned })
    }

    fn through_position(ruby: &Ruby, this: &Self, sequence: String, sub: u64) -> Result<(), Error> {
        let position = Position::parse(&sequence, sub).ok_or_else(|| {
            Error::new(ruby.exception_arg_error(), format!("{sequence:?} is not a sequence number"))
        })?;
        this.checkpoint(ruby, Through::Position(position))
    }

    /// In a task of its own, since the lease's renewal waits its turn behind the write, and must
    /// not also wait for the GVL.
    fn checkpoint(&self, ruby: &Ruby, through: Through) -> Result<(), Error> {
        let write = self.0.require(ruby)?.checkpoint(through);
        let written = wait(ruby, async { tokio::spawn(write).await.expect("it does not panic") })?;
        written.map_err(|refusal| match refusal {
            CheckpointError::LeaseLost { .. } => {
                error_of(ruby, "Telekinesis::Consumer::LeaseLostError", refusal.to_string())
            }
            CheckpointError::NotDelivered { .. } => {
                Error::new(ruby.exception_arg_error(), refusal.to_string())
            }
        })
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_wrapped::<Checkpointer>(ruby, native, "Checkpointer")?;
    class.define_method("through_batch", method!(Checkpointer::through_batch, 1))?;
    class.define_method("through_position", method!(Checkpointer::through_position, 2))
}
