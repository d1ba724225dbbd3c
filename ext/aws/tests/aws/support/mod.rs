pub mod emulator;
pub mod events;
pub mod process;
pub mod server;

use std::sync::Arc;
use std::time::Duration;

use aws_config::{BehaviorVersion, Region};
use serde_json::{Value, json};
use telekinesis_aws::{Connection, Credentials, Settings};
use telekinesis_core::error::Result;
use telekinesis_core::stream_service::Placement;
use telekinesis_core::{Entry, StreamService};
use tokio::task::JoinHandle;

pub use process::{isolated, set_env, write_file};
pub use server::{Exchange, Server};

pub const ARN: &str = "arn:aws:kinesis:eu-west-3:123456789012:stream/events";
pub const SECRET: &str = "fake-secret-key";
pub const TOKEN: &str = "fake-session-token";
pub const SHARD: &str = "shardId-000000000000";
/// For requests that are meant to time out. Those beside them must still succeed on a busy machine.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

pub fn keys(id: &str) -> Credentials {
    Credentials {
        access_key_id: id.into(),
        secret_access_key: SECRET.into(),
        session_token: Some(TOKEN.into()),
        expires_at: None,
    }
}

pub fn settings(endpoint: &str) -> Settings {
    Settings {
        stream: "events".into(),
        region: Some("us-east-1".into()),
        dynamodb_region: None,
        profile: None,
        role_arn: None,
        kinesis_endpoint: Some(endpoint.into()),
        dynamodb_endpoint: Some(endpoint.into()),
        credentials_from: None,
        request_timeout: Duration::from_secs(60),
        credentials: Some(keys("GIVEN")),
    }
}

pub fn connect(settings: Settings) -> Arc<dyn StreamService> {
    Connection::new(settings, None).stream_service()
}

/// The SDK as it comes.
pub async fn stock_client(endpoint: &str) -> aws_sdk_kinesis::Client {
    let config = aws_config::defaults(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .credentials_provider(aws_credential_types::Credentials::new("ID", SECRET, None, None, ""))
        .endpoint_url(endpoint);
    aws_sdk_kinesis::Client::new(&config.load().await)
}

pub fn entry(key: &str, data: impl Into<Vec<u8>>) -> Entry {
    Entry { partition_key: key.into(), data: data.into().into(), explicit_hash_key: None }
}

/// Starts a put, for the test to answer.
pub fn start_put(stream: &Arc<dyn StreamService>) -> JoinHandle<Result<Placement>> {
    let stream = stream.clone();
    tokio::spawn(async move { stream.put_record(&entry("key", "value")).await })
}

pub fn placed() -> Value {
    json!({ "ShardId": SHARD, "SequenceNumber": "1" })
}

/// Makes a put that succeeds, and returns its request.
pub async fn put(stream: &Arc<dyn StreamService>, server: &mut Server) -> Exchange {
    let put = start_put(stream);
    let mut request = server.expect("PutRecord").await;
    request.reply(placed());
    put.await.unwrap().unwrap();
    request
}

/// Polls until there is an answer. `isolated` sets the deadline.
pub async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        if let Some(answer) = look().await {
            return answer;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
