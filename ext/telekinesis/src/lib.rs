//! The Ruby extension. It converts and waits, and decides nothing.
//!
//! Tokio never touches a Ruby object: bytes are copied in, and Ruby threads pull plain data out.

mod backend;
mod cli;
mod connection;
mod consumer;
mod convert;
mod credentials;
mod log_subscriber;
mod mailbox;
mod process;
mod producer;
mod redirect;
mod reports;
mod unchecked;
mod wait;

use magnus::{Error, Module, Ruby};

#[magnus::init]
fn init(ruby: &Ruby) -> Result<(), Error> {
    unchecked::count_forks();
    log_subscriber::install();

    let native = ruby.define_module("Telekinesis")?.define_module("Native")?;
    backend::define(ruby, native)?;
    cli::define(ruby, native)?;
    connection::define(ruby, native)?;
    consumer::define(ruby, native)?;
    credentials::define(ruby, native)?;
    process::define(native)?;
    producer::define(ruby, native)?;
    reports::define(native)?;
    Ok(())
}
