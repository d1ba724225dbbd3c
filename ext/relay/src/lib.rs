//! What runs without Ruby.

pub mod monitor;
pub mod record_json;
