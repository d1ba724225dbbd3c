//! The way to one stream and its lease tables.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use telekinesis_core::error::{Result, code};
use telekinesis_core::{LeaseStore, ServiceError, StreamService, seconds};
use tokio::sync::OnceCell;

use crate::clients::Clients;
use crate::credentials::{CredentialSource, Credentials, Link};
use crate::dynamodb::Table;
use crate::fork::between_forks;
use crate::kinesis::Stream;

/// What is left out comes from the environment and the shared files, as in other AWS tools.
#[derive(Clone, Debug, Deserialize)]
pub struct Settings {
    /// A name or an ARN.
    pub stream: String,
    pub region: Option<String>,
    /// For a lease table in another region than the stream's.
    pub dynamodb_region: Option<String>,
    pub profile: Option<String>,
    /// A role to assume with the credentials found otherwise.
    pub role_arn: Option<String>,
    pub kinesis_endpoint: Option<String>,
    pub dynamodb_endpoint: Option<String>,
    /// For one attempt, from the search for credentials to the reply's last byte.
    #[serde(with = "seconds")]
    pub request_timeout: Duration,
    pub credentials: Option<Credentials>,
    pub credentials_from: Option<Link>,
}

impl Settings {
    pub(crate) fn stream_arn(&self) -> Option<&str> {
        self.stream.starts_with("arn:").then_some(&self.stream)
    }
}

/// Clones share their sockets and credentials, which a forked child must neither use nor drop.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    settings: Settings,
    source: Option<Arc<dyn CredentialSource>>,
    clients: OnceCell<Clients>,
}

impl Connection {
    /// Needs no runtime and makes no request. Unusable settings fail each call instead.
    pub fn new(settings: Settings, source: Option<Arc<dyn CredentialSource>>) -> Self {
        Self(Arc::new(Shared { settings, source, clients: OnceCell::new() }))
    }

    pub fn stream_service(&self) -> Arc<dyn StreamService> {
        Arc::new(Stream(self.clone()))
    }

    pub fn lease_store(&self, table: &str) -> Arc<dyn LeaseStore> {
        Arc::new(Table { connection: self.clone(), name: table.into() })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Makes one request within the timeout.
    pub(crate) async fn attempt<'a, T, F>(
        &'a self,
        request: impl FnOnce(&'a Clients) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Shared { settings, source, clients } = &*self.0;
        let load = || Box::pin(Clients::load(settings, source.clone()));
        let attempt = async { request(clients.get_or_try_init(load).await?).await };
        let outcome = tokio::time::timeout(settings.request_timeout, between_forks(attempt)).await;
        outcome.unwrap_or_else(|_| Err(self.timed_out()))
    }

    fn timed_out(&self) -> ServiceError {
        let awaited = match self.0.clients.get() {
            None => "the search for a region",
            Some(clients) if clients.credentials.is_fetching() => "the credentials provider",
            Some(_) => "the service",
        };
        let seconds = self.settings().request_timeout.as_secs_f64();
        let message = format!("no answer from {awaited} within request_timeout ({seconds} s)");
        ServiceError::new(code::TIMEOUT, message)
    }
}
