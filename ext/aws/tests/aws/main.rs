//! One binary for all the tests, since each takes long to link. `rake test:rust` runs it.

mod bodies;
mod contract;
mod cost;
mod credentials;
mod fan_out;
mod fan_out_worker;
mod requests;
mod settings;
mod support;
