//! What the engines assume of the two traits, checked both in memory and on the AWS adapters, so
//! that the simulations' backend cannot drift from the services.

mod leases;
mod streams;

use telekinesis_aws::Connection;
use telekinesis_core::memory::Backend;

use crate::support::emulator::Emulator;
use crate::support::{isolated, settings, stock_client};
use streams::Kinesis;

#[test]
fn streams_in_memory() {
    isolated(async {
        let kinesis = Kinesis::Memory(Backend::default());
        streams::check_basics(&kinesis).await;
        streams::check_what_kinesalite_lacks(&kinesis).await;
    });
}

#[test]
fn streams_on_kinesis_mock() {
    isolated(async {
        let kinesis = emulated("kinesis-mock").await;
        streams::check_basics(&kinesis).await;
        streams::check_what_kinesalite_lacks(&kinesis).await;
    });
}

#[test]
fn streams_on_kinesalite() {
    isolated(async { streams::check_basics(&emulated("kinesalite").await).await });
}

#[test]
fn leases_in_memory() {
    let backend = Backend::default();
    isolated(leases::check(|table| backend.lease_store(table)));
}

#[test]
fn leases_on_dynalite() {
    isolated(async {
        let emulator = Emulator::start("dynalite").await;
        let connection = Connection::new(settings(&emulator.url), None);
        leases::check(|table| connection.lease_store(table)).await;
    });
}

async fn emulated(name: &str) -> Kinesis {
    let emulator = Emulator::start(name).await;
    Kinesis::Emulated { admin: stock_client(&emulator.url).await, emulator }
}
