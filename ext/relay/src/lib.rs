//! What runs without Ruby.

pub mod record_json;
