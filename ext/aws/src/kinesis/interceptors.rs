//! Hooks into single requests. Signing, endpoints and errors stay the SDK's.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    BeforeDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextMut, Output,
    OutputOrError,
};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_runtime_api::client::ser_de::{DeserializeResponse, SharedResponseDeserializer};
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::config_bag::ConfigBag;
use aws_smithy_types::date_time::{DateTime, Format};
use aws_smithy_types::error::operation::BuildError;
use bytes::Bytes;

/// Sends this body in place of the one that the SDK wrote.
pub struct RawRequest(pub Bytes);

impl Debug for RawRequest {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name())
    }
}

impl Intercept for RawRequest {
    fn name(&self) -> &'static str {
        "RawRequest"
    }

    fn modify_before_retry_loop(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        request.headers_mut().insert("content-length", self.0.len().to_string());
        *request.body_mut() = self.0.clone().into();
        Ok(())
    }
}

/// Keeps the body of a successful reply unparsed, and gives the SDK a blank output to return.
#[derive(Clone, Debug)]
pub struct RawReply<T> {
    body: Arc<OnceLock<SdkBody>>,
    blank: fn() -> Result<T, BuildError>,
}

impl<T> RawReply<T> {
    pub fn instead_of(blank: fn() -> Result<T, BuildError>) -> Self {
        Self { body: Arc::default(), blank }
    }

    pub fn read<R>(self, parse: impl FnOnce(&[u8]) -> R) -> R {
        parse(self.body.get().and_then(SdkBody::bytes).unwrap_or_default())
    }
}

impl<T: Clone + Debug + Send + Sync + 'static> Intercept for RawReply<T> {
    fn name(&self) -> &'static str {
        "RawReply"
    }

    fn read_before_deserialization(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if context.response().status().is_success() {
            config.interceptor_state().store_put(SharedResponseDeserializer::new(self.clone()));
        }
        Ok(())
    }
}

impl<T: Debug + Send + Sync + 'static> DeserializeResponse for RawReply<T> {
    fn deserialize_nonstreaming_with_config(
        &self,
        response: &HttpResponse,
        _: &ConfigBag,
    ) -> OutputOrError {
        // The body is in memory by now, so this copies no bytes.
        self.body.get_or_init(|| response.body().try_clone().unwrap_or_else(SdkBody::empty));
        Ok(Output::erase((self.blank)().expect("its required fields are set")))
    }
}

/// Notes the reply's `Date` header.
#[derive(Clone, Debug, Default)]
pub struct ServiceTime(Arc<OnceLock<Option<SystemTime>>>);

impl ServiceTime {
    pub fn get(&self) -> Option<SystemTime> {
        *self.0.get()?
    }
}

impl Intercept for ServiceTime {
    fn name(&self) -> &'static str {
        "ServiceTime"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let date = context.response().headers().get("date");
        self.0.get_or_init(|| DateTime::from_str(date?, Format::HttpDate).ok()?.try_into().ok());
        Ok(())
    }
}
