//! Status and reset, on paused time against the in-memory backend.

mod reset;
mod rig;
mod status;
