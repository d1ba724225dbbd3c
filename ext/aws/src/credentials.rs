//! Where credentials come from. The SDK caches them, and asks again before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, SharedCredentialsProvider, future};
use serde::Deserialize;
use telekinesis_core::error::Result;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::Settings;
use crate::error::{explain, misconfigured};
use crate::fork::between_forks;

/// How long a provider may take, however short the request timeout.
pub const PATIENCE: Duration = Duration::from_secs(60);

const NONE_FOUND: &str = "no AWS credentials were found. Pass credentials: or profile:, set \
    AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give this machine a role";

#[derive(Clone, Deserialize)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
    /// In seconds since the epoch.
    pub expires_at: Option<f64>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Credentials").finish_non_exhaustive()
    }
}

impl Credentials {
    fn into_sdk(self) -> aws_credential_types::Credentials {
        let Self { access_key_id, secret_access_key, session_token, expires_at } = self;
        let since_epoch = expires_at.and_then(|at| Duration::try_from_secs_f64(at.max(0.0)).ok());
        aws_credential_types::Credentials::new(
            access_key_id,
            secret_access_key,
            session_token.filter(|token| !token.is_empty()),
            since_epoch.and_then(|since_epoch| UNIX_EPOCH.checked_add(since_epoch)),
            "telekinesis",
        )
    }
}

/// One link of the AWS chain, to be asked in place of all of it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    Environment,
    Profile,
    WebIdentity,
    Container,
    Instance,
}

impl Link {
    fn provider(self, settings: &Settings, environment: &SdkConfig) -> SharedCredentialsProvider {
        use SharedCredentialsProvider as Shared;
        let config = &ProviderConfig::default().with_region(environment.region().cloned());
        match self {
            Self::Environment => Shared::new(EnvironmentVariableCredentialsProvider::new()),
            Self::Profile => {
                let profile = ProfileFileCredentialsProvider::builder().configure(config);
                Shared::new(match &settings.profile {
                    Some(name) => profile.profile_name(name).build(),
                    None => profile.build(),
                })
            }
            Self::WebIdentity => Shared::new(
                WebIdentityTokenCredentialsProvider::builder().configure(config).build(),
            ),
            Self::Container => {
                Shared::new(EcsCredentialsProvider::builder().configure(config).build())
            }
            Self::Instance => {
                Shared::new(ImdsCredentialsProvider::builder().configure(config).build())
            }
        }
    }
}

/// The application's own provider.
#[async_trait]
pub trait CredentialSource: Send + Sync {
    /// The error is shown to the user, so it must hold no secret.
    async fn credentials(&self) -> Result<Credentials, String>;
}

struct Application(Arc<dyn CredentialSource>);

impl fmt::Debug for Application {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Application")
    }
}

impl ProvideCredentials for Application {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let answer = self.0.credentials().await;
            answer.map(Credentials::into_sdk).map_err(CredentialsError::provider_error)
        })
    }
}

/// The provider that the settings ask for.
pub async fn choose(
    settings: &Settings,
    source: Option<Arc<dyn CredentialSource>>,
    environment: &SdkConfig,
) -> Result<SharedCredentialsProvider> {
    let chain = environment.credentials_provider();
    let chain = chain.ok_or_else(|| misconfigured(NONE_FOUND))?;
    let provider = match (source, &settings.credentials, settings.credentials_from) {
        (Some(source), ..) => SharedCredentialsProvider::new(Application(source)),
        (_, Some(keys), _) => SharedCredentialsProvider::new(keys.clone().into_sdk()),
        (.., Some(link)) => link.provider(settings, environment),
        // As in the AWS CLI, a profile asked for by name comes before keys in the environment.
        _ if settings.profile.is_some() => {
            let profile = Link::Profile.provider(settings, environment);
            let first = CredentialsProviderChain::first_try("Named", profile);
            SharedCredentialsProvider::new(first.or_else("Default", chain))
        }
        _ => chain,
    };
    let Some(role) = &settings.role_arn else { return Ok(provider) };
    let role = AssumeRoleProvider::builder(role).session_name("telekinesis").configure(environment);
    Ok(SharedCredentialsProvider::new(role.build_from_provider(provider).await))
}

/// Asks a provider in a task of its own. When the request that asked times out, the next one takes
/// up the wait, so a provider slower than the request timeout is still heard.
#[derive(Clone, Debug)]
pub struct Fetcher {
    provider: SharedCredentialsProvider,
    state: Arc<Mutex<Fetching>>,
}

#[derive(Debug, Default)]
struct Fetching {
    task: Option<JoinHandle<provider::Result>>,
    has_worked: bool,
}

impl Fetcher {
    pub fn new(provider: SharedCredentialsProvider) -> Self {
        Self { provider, state: Arc::default() }
    }

    pub fn provider(&self) -> SharedCredentialsProvider {
        SharedCredentialsProvider::new(self.clone())
    }

    pub fn is_fetching(&self) -> bool {
        self.state.try_lock().map_or(true, |state| state.task.is_some())
    }

    async fn fetch(&self) -> provider::Result {
        let mut state = self.state.lock().await;
        let task = state.task.get_or_insert_with(|| tokio::spawn(ask(self.provider.clone())));
        let answer = task.await.unwrap_or_else(|panic| Err(CredentialsError::unhandled(panic)));
        state.task = None;
        state.has_worked |= answer.is_ok();
        if state.has_worked { answer } else { answer.map_err(blame_the_settings) }
    }
}

impl ProvideCredentials for Fetcher {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(self.fetch())
    }
}

async fn ask(provider: SharedCredentialsProvider) -> provider::Result {
    let asking = between_forks(async { provider.provide_credentials().await });
    let answer = tokio::time::timeout(PATIENCE, asking).await;
    let keys = answer.map_err(|_| CredentialsError::provider_timed_out(PATIENCE))??;
    let in_headers = [keys.access_key_id(), keys.session_token().unwrap_or_default()];
    if in_headers.iter().any(|text| text.contains(char::is_control)) {
        return Err(CredentialsError::invalid_configuration(
            "the access key id or session token holds a line break or other control character",
        ));
    }
    Ok(keys)
}

/// A provider that has never worked, and has nothing or is refused, will not mend by itself.
fn blame_the_settings(error: CredentialsError) -> CredentialsError {
    let message = match &error {
        CredentialsError::CredentialsNotLoaded(_) => NONE_FOUND.into(),
        CredentialsError::InvalidConfiguration(_) => explain(&error),
        _ if error.is_non_recoverable() => explain(&error),
        _ => return error,
    };
    CredentialsError::provider_error(misconfigured(message))
}
