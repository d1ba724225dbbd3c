//! What makes a worker give up.

use crate::ServiceError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// `action` completes "Could not ...".
    #[error("Could not {action}: {cause}")]
    Service { action: String, cause: ServiceError },

    #[error(
        "Lease table {table} does not belong to stream {stream}: {evidence}. Give each stream its \
         own app name, or delete the table to start afresh."
    )]
    StreamMismatch { table: String, stream: String, evidence: String },

    #[error(
        "A reset of lease table {table} to {target} has not completed. Run `telekinesis reset` \
         again, then start the workers."
    )]
    ResetIncomplete { table: String, target: String },

    #[error(
        "KCL 3 worker {leader} is assigning the leases of table {table}, and cannot share them. \
         Stop the Java workers first."
    )]
    JavaLeader { table: String, leader: String },

    #[error(
        "There is no lease table {table}. Check the app's name, the region and the account; a \
         worker creates the table when it first runs."
    )]
    NoTable { table: String },

    #[error(
        "{} is using lease table {table}. Stop every worker first.",
        .worker.as_ref().map_or("A worker".into(), |name| format!("Worker {name}"))
    )]
    WorkersAlive { table: String, worker: Option<String> },

    #[error(
        "Something keeps writing to lease table {table}, so the reset has not completed. Stop \
         every worker, then run it again."
    )]
    ResetDisturbed { table: String },

    /// Only while draining.
    #[error("The processor of {shard} failed: {message}")]
    Crash { shard: String, message: String },

    #[error("Internal error: {0}")]
    Internal(String),
}

impl Error {
    pub(super) fn can_pass(&self) -> bool {
        matches!(self, Self::Service { cause, .. } if cause.is_retryable())
    }
}
