//! Whole fleets of consumers, on paused time against the in-memory backend.

mod application;
mod fleet;
mod java;
mod ledger;
mod wire;

mod java_tables;
mod java_workers;
mod leases;
mod reading;
mod scale;
mod schedules;
mod timing;
