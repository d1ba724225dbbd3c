//! The one sender behind every producer.
//!
//! ```text
//! callers -> Producer -> ledger <-> driver <-> scheduler
//!                                     |
//!                               StreamService
//! ```
//!
//! The ledger, which callers share with the driver, accounts for each record from `put` until it is
//! confirmed or handed back. The scheduler decides what to send and when. Neither does I/O or reads
//! a clock to decide: the driver, a tokio task, does both for them.

mod arena;
mod backlog;
mod cargo;
mod driver;
mod handle;
mod intake;
mod ledger;
mod pace;
mod record;
mod report;
mod request;
mod routes;
mod scheduler;
mod settings;
mod shard_map;
mod sync;
mod unsettled;
mod warnings;

pub use handle::{Batch, Handover, Producer};
pub use ledger::{Admission, Pass, Stats};
pub use record::{Accepted, Failed, Load, Notice, NoticeKind, Offer, Origin, Unsendable};
pub use request::refuses_contents;
pub use settings::{Context, Disposal, Settings};
pub use sync::{Job, JobFailures, SyncProducer};

/// The code of a record that was still unconfirmed when the time to close ran out.
pub const CLOSED: &str = "ProducerClosed";
/// The code of a record that was given up because our own code panicked.
pub const INTERNAL_ERROR: &str = "InternalError";

const MIB: usize = 1 << 20;
