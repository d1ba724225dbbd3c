//! The stream service and the lease store on the AWS SDK.
//!
//! Every call is one attempt, bounded by the request timeout. The engines do the retrying.

mod clients;
mod connection;
mod credentials;
mod dynamodb;
mod error;
pub mod fork;
mod http;
mod kinesis;

pub use connection::{Connection, Settings};
pub use credentials::{CredentialSource, Credentials};
