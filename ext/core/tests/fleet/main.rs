//! Whole fleets of consumers, on paused time against the in-memory backend.

mod application;
mod fleet;
mod ledger;
mod wire;

mod leases;
mod reading;
mod scale;
mod schedules;
mod timing;
