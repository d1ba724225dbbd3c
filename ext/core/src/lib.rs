//! Every decision that telekinesis makes, with no Ruby and no AWS SDK.
//!
//! The engines reach the outside through two traits, [`StreamService`] and [`LeaseStore`], take
//! time from tokio and randomness from a seed, so whole fleets run repeatably on paused time.

pub mod aggregation;
pub mod backoff;
pub mod clock;
pub mod consumer;
pub mod error;
pub mod events;
pub mod faults;
pub mod lease;
pub mod lease_store;
pub mod memory;
pub mod producer;
pub mod record;
pub mod seconds;
pub mod shard;
pub mod stream_service;

pub use error::ServiceError;
pub use lease_store::LeaseStore;
pub use record::{Entry, Record, SequenceNumber};
pub use shard::{HashRange, Shard, ShardId};
pub use stream_service::StreamService;
