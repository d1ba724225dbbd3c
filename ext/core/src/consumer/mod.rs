//! The consumer: a [`Worker`] shares a stream with its fleet, and gives the records of each shard
//! that it holds to a [`Processor`].

pub mod admin;
mod catalog;
mod checkpointer;
mod claims;
mod context;
mod coordinator;
mod delivery;
mod error;
mod origin;
mod processor;
mod reader;
mod reporter;
mod retries;
mod settings;
mod shard_task;
mod startup;
mod stats;
mod tenure;
mod worker;

pub use checkpointer::{CheckpointError, Checkpointer, Through};
pub use context::Environment;
pub use error::Error;
pub use processor::{Assignment, Batch, Crash, Outcome, Processor, Processors, ShutdownReason};
pub use reporter::Reporter;
pub use settings::{InitialPosition, Settings};
pub use stats::{ShardState, ShardStats, Stats, Totals};
pub use tenure::Stall;
pub use worker::{Stopped, Worker};
