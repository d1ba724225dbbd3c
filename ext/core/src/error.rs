//! A failed request, and whether another attempt can succeed.

use serde::Serialize;

pub type Result<T, E = ServiceError> = std::result::Result<T, E>;

/// The error codes that the engines act on.
pub mod code {
    pub const ACCESS_DENIED: &str = "AccessDeniedException";
    pub const EXPIRED_ITERATOR: &str = "ExpiredIteratorException";
    pub const EXPIRED_NEXT_TOKEN: &str = "ExpiredNextTokenException";
    pub const EXPIRED_TOKEN: &str = "ExpiredTokenException";
    pub const INTERNAL_FAILURE: &str = "InternalFailure";
    pub const INVALID_ARGUMENT: &str = "InvalidArgumentException";
    pub const RESOURCE_IN_USE: &str = "ResourceInUseException";
    pub const RESOURCE_NOT_FOUND: &str = "ResourceNotFoundException";
    pub const THROUGHPUT_EXCEEDED: &str = "ProvisionedThroughputExceededException";
    pub const VALIDATION: &str = "ValidationException";

    // The rest are ours, for requests that the service did not answer.

    /// The credentials provider failed or timed out. It may do better next time.
    pub const CREDENTIALS: &str = "CredentialsError";
    /// No request can be made with these settings: no region, or a malformed ARN.
    pub const CONFIGURATION: &str = "ConfigurationError";
    /// The connection was refused or broke, or the reply was unreadable.
    pub const NETWORK: &str = "NetworkError";
    pub const TIMEOUT: &str = "TimeoutError";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{code}: {message}")]
pub struct ServiceError {
    pub code: String,
    pub message: String,
    pub request_id: Option<String>,
    /// The HTTP status, if there was a reply.
    pub status: Option<u16>,
}

impl ServiceError {
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), request_id: None, status: None }
    }

    pub fn is(&self, code: &str) -> bool {
        self.code == code
    }

    pub fn is_throttling(&self) -> bool {
        self.status == Some(429)
            || matches!(
                self.code.as_str(),
                code::THROUGHPUT_EXCEEDED
                    | "KMSThrottlingException"
                    | "LimitExceededException"
                    | "RequestLimitExceeded"
                    | "ThrottlingException"
            )
    }

    /// Whether the same request can succeed later without an operator's help.
    pub fn is_retryable(&self) -> bool {
        self.is_throttling()
            || matches!(self.status, Some(408 | 500..))
            || matches!(
                self.code.as_str(),
                code::CREDENTIALS
                    | code::EXPIRED_ITERATOR
                    | code::EXPIRED_NEXT_TOKEN
                    | code::EXPIRED_TOKEN
                    | code::INTERNAL_FAILURE
                    | code::NETWORK
                    | code::RESOURCE_IN_USE
                    | code::TIMEOUT
                    | "InternalFailureException"
                    | "RequestExpired"
                    | "RequestTimeoutException"
            )
    }
}
