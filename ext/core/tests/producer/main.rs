//! The producers' engine, on paused time against the in-memory backend.

mod aggregation;
mod batching;
mod failures;
mod pacing;
mod rig;
mod simulation;
mod spy;
