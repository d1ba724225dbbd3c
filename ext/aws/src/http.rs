//! The SDK's HTTP client, and when its connections are given up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Connector, ConnectorBuilder};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::connection::CaptureSmithyConnection;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient,
    SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    AfterDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextRef,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::{ConfigBag, Storable, StoreReplace};
use telekinesis_core::ServiceError;
use telekinesis_core::error::code;

use crate::error::explain;

/// Servers close idle connections unannounced, some after five seconds, and a put sent just then
/// may or may not have landed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Leaves time for two lost packets. A fresh attempt may reach another address.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn pooled() -> SharedHttpClient {
    client(Connector::builder().pool_idle_timeout(IDLE_TIMEOUT))
}

pub fn unpooled() -> SharedHttpClient {
    client(Connector::builder().pool_max_idle_per_host(0))
}

fn client(builder: ConnectorBuilder) -> SharedHttpClient {
    let connector = builder
        .connector_settings(
            HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build(),
        )
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .build();
    let connector = SharedHttpConnector::new(NamingTheHost(connector));
    http_client_fn(move |_, _| connector.clone())
}

/// Adds to each failure the host that could not be reached.
#[derive(Debug)]
struct NamingTheHost(Connector);

impl HttpConnector for NamingTheHost {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let authority = request.uri().split('/').nth(2).unwrap_or_default();
        let host = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let reply = self.0.call(request);
        HttpConnectorFuture::new(async move {
            reply.await.map_err(|error| {
                let message = format!("the request to {host} failed: {}", explain(&error));
                ConnectorError::io(ServiceError::new(code::NETWORK, message).into())
            })
        })
    }
}

/// Keeps later requests off a connection on which one failed or was abandoned. Otherwise an HTTP/2
/// connection that has gone silent would stay in the pool, and take every retry.
#[derive(Debug)]
pub struct RetireBrokenConnection;

/// Dropped with the request, however that ends.
#[derive(Debug)]
struct InFlight {
    connection: CaptureSmithyConnection,
    answered: AtomicBool,
}

impl Storable for InFlight {
    type Storer = StoreReplace<Self>;
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if !*self.answered.get_mut()
            && let Some(connection) = self.connection.get()
        {
            connection.poison();
        }
    }
}

impl Intercept for RetireBrokenConnection {
    fn name(&self) -> &'static str {
        "RetireBrokenConnection"
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(connection) = config.load::<CaptureSmithyConnection>().cloned() {
            config.interceptor_state().store_put(InFlight { connection, answered: false.into() });
        }
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(request) = config.load::<InFlight>() {
            let answered = context.output_or_error().err().is_none_or(|e| e.is_operation_error());
            request.answered.store(answered, Ordering::Relaxed);
        }
        Ok(())
    }
}
