//! `/metrics` and `/health` for the workers of one command, in one process or several.
//!
//! No Ruby is on the way, so both answer while a processor holds the GVL.

mod board;
mod metrics;
mod server;

pub use board::{Board, Link};
pub use server::serve;
