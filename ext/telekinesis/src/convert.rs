//! Plain data and errors, across the boundary with Ruby.

use magnus::value::ReprValue;
use magnus::{Error, ExceptionClass, Module, RClass, RModule, Ruby, TypedData, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;
use telekinesis_core::ServiceError;

/// Defines the class that wraps `T`. Left to its first use, magnus would look the class up by
/// calling Ruby with a lock held, and a thread switch or a fork just then would deadlock.
pub fn define_wrapped<T: TypedData>(
    ruby: &Ruby,
    under: RModule,
    name: &str,
) -> Result<RClass, Error> {
    under.define_class(name, ruby.class_object())?;
    Ok(T::class(ruby))
}

/// Settings cross as JSON, once Ruby has checked them.
pub fn from_json<T: DeserializeOwned>(ruby: &Ruby, json: &str) -> Result<T, Error> {
    serde_json::from_str(json)
        .map_err(|cause| Error::new(ruby.exception_arg_error(), cause.to_string()))
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

/// A `Telekinesis::Error`.
pub fn error(ruby: &Ruby, message: impl Into<String>) -> Error {
    error_of(ruby, "Telekinesis::Error", message)
}

/// An exception of a class that Ruby defines.
pub fn error_of(ruby: &Ruby, class: &str, message: impl Into<String>) -> Error {
    match ruby.class_object().funcall::<_, _, ExceptionClass>("const_get", (class,)) {
        Ok(class) => Error::new(class, message.into()),
        Err(error) => error,
    }
}

/// A `Telekinesis::Aws::ServiceError`, not raised.
pub fn service_error(ruby: &Ruby, cause: &ServiceError) -> Result<Value, Error> {
    let ServiceError { code, message, request_id, .. } = cause;
    let fields = (code.as_str(), message.as_str(), request_id.as_deref(), cause.is_retryable());
    aws_class(ruby, "ServiceError")?.funcall("new", fields)
}

/// A `Telekinesis::Aws::KinesisError` to raise. `action` completes "Could not ...".
pub fn kinesis_error(ruby: &Ruby, action: &str, cause: &ServiceError) -> Error {
    let built = service_error(ruby, cause).and_then(|cause| {
        aws_class(ruby, "KinesisError")?
            .funcall::<_, _, magnus::Exception>("about", (action, cause))
    });
    built.map_or_else(|error| error, Error::from)
}

fn aws_class(ruby: &Ruby, name: &str) -> Result<RClass, Error> {
    let telekinesis: RModule = ruby.class_object().const_get("Telekinesis")?;
    telekinesis.const_get::<_, RModule>("Aws")?.const_get(name)
}
