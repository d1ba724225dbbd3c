//! One processor's right to checkpoint, which reaches only as far as what it has been given.

use std::sync::Arc;

use parking_lot::Mutex;

use super::tenure::Tenure;
use crate::lease::{Checkpoint, LeaseLost, Position};
use crate::{Record, ShardId};

#[derive(Clone)]
pub struct Checkpointer {
    tenure: Arc<Tenure>,
    progress: Arc<Mutex<Progress>>,
}

struct Progress {
    resumed_from: Option<Position>,
    first_delivered: Option<Position>,
    delivered: Option<Position>,
    returned: Option<Position>,
    revoked: bool,
}

impl Progress {
    /// Any other number may be none of the shard's, and Kinesis would refuse to resume from it.
    fn includes(&self, at: &Position) -> bool {
        let at = Some(at);
        let is_delivered = self.first_delivered.as_ref() <= at && at <= self.delivered.as_ref();
        is_delivered || at <= self.resumed_from.as_ref()
    }
}

#[derive(Clone, Debug)]
pub enum Through {
    /// Including the batch that is being processed.
    Delivered,
    /// The last batch whose call has returned.
    Returned,
    Position(Position),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckpointError {
    #[error(
        "Cannot checkpoint {shard}, since this processor's lease has ended: {cause}. The records \
         after the last checkpoint will be delivered again."
    )]
    LeaseLost { shard: String, cause: LeaseLost },
    #[error(
        "Cannot checkpoint {shard} at {position}, which is outside the records delivered so far."
    )]
    NotDelivered { shard: String, position: String },
}

impl Checkpointer {
    pub(super) fn new(tenure: Arc<Tenure>, from: &Checkpoint) -> Self {
        let at = from.position();
        let progress = Progress {
            resumed_from: at.cloned(),
            first_delivered: None,
            delivered: at.cloned(),
            returned: at.cloned(),
            revoked: false,
        };
        Self { tenure, progress: Arc::new(Mutex::new(progress)) }
    }

    pub fn shard(&self) -> &ShardId {
        &self.tenure.shard
    }

    /// False once another worker may have the shard.
    pub fn holds_lease(&self) -> bool {
        self.tenure.lease.ensure_held().is_ok()
    }

    /// The position is fixed by the call, and stored by the future, which is safe to cancel.
    /// One behind the stored checkpoint writes nothing.
    pub fn checkpoint(
        &self,
        through: Through,
    ) -> impl Future<Output = Result<(), CheckpointError>> + Send + use<> {
        let (position, tenure) = (self.resolve(through), self.tenure.clone());
        async move {
            let stored = match position? {
                Some(position) => tenure.checkpoint(&Checkpoint::After(position), &[]).await,
                None => tenure.lease.ensure_held(),
            };
            stored.map_err(|cause| CheckpointError::LeaseLost { shard: tenure.name(), cause })
        }
    }

    fn resolve(&self, through: Through) -> Result<Option<Position>, CheckpointError> {
        let progress = self.progress.lock();
        match through {
            _ if progress.revoked => {
                let shut_down = LeaseLost("the processor has been shut down".into());
                let cause = self.tenure.lease.ensure_held().err().unwrap_or(shut_down);
                Err(CheckpointError::LeaseLost { shard: self.tenure.name(), cause })
            }
            Through::Delivered => Ok(progress.delivered.clone()),
            Through::Returned => Ok(progress.returned.clone()),
            Through::Position(at) if progress.includes(&at) => Ok(Some(at)),
            Through::Position(at) => Err(CheckpointError::NotDelivered {
                shard: self.tenure.name(),
                position: at.sequence_number.to_string(),
            }),
        }
    }

    pub(super) fn deliver(&self, first: &Record, last: &Record) {
        let progress = &mut *self.progress.lock();
        progress.first_delivered.get_or_insert_with(|| Position::of(first));
        progress.delivered = Some(Position::of(last));
    }

    pub(super) fn batch_returned(&self) {
        let progress = &mut *self.progress.lock();
        progress.returned.clone_from(&progress.delivered);
    }

    pub(super) fn revoke(&self) {
        self.progress.lock().revoked = true;
    }

    /// Whether all that was delivered is behind the stored checkpoint.
    pub fn is_settled(&self) -> bool {
        let delivered = self.progress.lock().delivered.clone();
        delivered
            .is_none_or(|last| Checkpoint::After(last) <= self.tenure.lease.stored_checkpoint())
    }
}
