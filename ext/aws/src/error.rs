//! The SDK's errors, as the engines know them.

use std::error::Error;
use std::fmt::Display;
use std::iter::successors;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_kinesis::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_kinesis::operation::RequestId;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use telekinesis_core::ServiceError;
use telekinesis_core::error::{Result, code};

pub fn from_sdk<E>(error: SdkError<E, HttpResponse>) -> ServiceError
where
    E: Error + ProvideErrorMetadata + 'static,
{
    let Some(reply) = error.raw_response() else { return unsent(&error) };
    let status = reply.status();
    let cause = match error.code() {
        Some(code) => refusal(code, error.message().unwrap_or_default()),
        None if status.is_success() || error.as_service_error().is_none() => {
            unreadable(explain(&error))
        }
        None => ServiceError::new(
            format!("Http{status}"),
            "the reply names no AWS error; check the endpoint and any proxy",
        ),
    };
    let request_id = reply.request_id().map(Into::into);
    ServiceError { request_id, status: Some(status.as_u16()), ..cause }
}

pub fn refusal(code: &str, message: &str) -> ServiceError {
    let code = match code {
        "ExpiredToken" => code::EXPIRED_TOKEN,
        // The process was paused, or its clock is wrong and the SDK has now allowed for that.
        "InvalidSignatureException"
            if message.starts_with("Signature expired")
                || message.starts_with("Signature not yet current") =>
        {
            "RequestExpired"
        }
        _ => code,
    };
    // The refusal of a signature goes on to quote the request, session token included.
    let message = message.split("The Canonical String").next().unwrap_or_default();
    ServiceError::new(code, message.trim_end())
}

/// None if the request failed with this code.
pub fn unless<T>(code: &str, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is(code) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn misconfigured(message: impl Into<String>) -> ServiceError {
    ServiceError::new(code::CONFIGURATION, message)
}

pub fn unreadable(cause: impl Display) -> ServiceError {
    ServiceError::new(code::NETWORK, format!("the reply could not be read: {cause}"))
}

/// The messages of an error's causes, outermost first, or its own if it has none.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let mut messages: Vec<_> =
        causes(error.source().unwrap_or(error)).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}

/// A failure with no reply. Those of the network come as our own errors, and apart from them and
/// the credentials, whatever stops a request before it is sent will stop the next one too.
fn unsent(error: &(dyn Error + 'static)) -> ServiceError {
    if let Some(ours) = find::<ServiceError>(error) {
        return ours.clone();
    }
    if let Some(cause) = find::<CredentialsError>(error) {
        return ServiceError::new(code::CREDENTIALS, explain(cause));
    }
    match explain(error.source().unwrap_or(error)) {
        // The SDK's cache has no type for its errors.
        message if message.contains("credential") => ServiceError::new(code::CREDENTIALS, message),
        message => misconfigured(message),
    }
}

fn find<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |&error| error.source())
}
