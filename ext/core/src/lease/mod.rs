//! Who reads which shard, and how far they have got. The table is the KCL's, with a few more
//! attributes, so an application can move between the two and keep its checkpoints.

pub mod balance;
mod checkpoint;
mod held;
pub mod item;
pub mod java_leader;
pub mod lineage;
pub mod liveness;
mod table;

use std::time::SystemTime;

use crate::ShardId;
pub use checkpoint::{Checkpoint, Position};
pub use held::{HeldLease, LeaseLost};
pub use table::{Claimant, LeaseTable, next_version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub shard: ShardId,
    pub parents: Vec<ShardId>,
    pub checkpoint: Checkpoint,
    /// Where reading begins until there is a first checkpoint. None means at the oldest record.
    pub start_time: Option<SystemTime>,
    /// Every write by an owner raises it, so it is both heartbeat and version.
    pub counter: u64,
    pub owner: Option<String>,
    pub owner_switches: u64,
    /// The owner's run, which tells apart two processes of one name. None for a Java worker.
    pub session: Option<String>,
    /// The session that has asked the owner to hand it over.
    pub requested_by: Option<String>,
    /// The identity of the stream. None until one of our workers has held the lease.
    pub stream: Option<String>,
    /// The target of a reset that has not completed.
    pub reset_to: Option<String>,
}

impl Lease {
    pub fn is_finished(&self) -> bool {
        self.checkpoint == Checkpoint::ShardEnd
    }

    /// Whether any progress has been stored.
    pub fn is_started(&self) -> bool {
        matches!(self.checkpoint, Checkpoint::After(_) | Checkpoint::ShardEnd)
    }

    pub fn is_held_by(&self, session: &str) -> bool {
        self.session.as_deref() == Some(session)
    }
}
