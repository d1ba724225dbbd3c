//! What runs without Ruby.

pub mod forward;
pub mod monitor;
pub mod multilang;
pub mod properties;
pub mod put;
pub mod record_json;
pub mod tail;
