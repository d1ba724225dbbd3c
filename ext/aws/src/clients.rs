//! The SDK's clients, configured from the settings and the environment.

use std::sync::Arc;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_runtime::static_stability::StaticStabilityCache;
use aws_sdk_kinesis::config::StalledStreamProtectionConfig;
use aws_sdk_kinesis::config::retry::RetryConfig;
use telekinesis_core::error::Result;

use crate::Settings;
use crate::credentials::{self, CredentialSource, Fetcher};
use crate::error::{explain, misconfigured};
use crate::http::{self, RetireBrokenConnection};

const NO_REGION: &str = "no AWS region is set. Pass region: or --region, give the stream as an ARN, \
    set AWS_REGION, or add a region to your AWS profile";

pub struct Clients {
    pub kinesis: aws_sdk_kinesis::Client,
    /// Gives each subscription a connection of its own. On a shared one, a few paused shards would
    /// use up the flow-control window of all, and those past the stream limit would wait unseen.
    pub subscriber: aws_sdk_kinesis::Client,
    pub dynamodb: aws_sdk_dynamodb::Client,
    pub credentials: Fetcher,
}

/// The services' builders have the same methods but no common trait.
macro_rules! client {
    ($service:ident, $shared:expr, $endpoint:expr, $http:expr) => {{
        let mut config = $service::config::Builder::from($shared)
            .http_client($http)
            .interceptor(RetireBrokenConnection)
            .retry_config(RetryConfig::disabled())
            // It mistakes a slow reply for a dead one. The request timeout covers both.
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        if let Some(endpoint) = $endpoint {
            config = config.endpoint_url(endpoint);
        }
        $service::Client::from_conf(config.build())
    }};
}

impl Clients {
    pub async fn load(
        settings: &Settings,
        source: Option<Arc<dyn CredentialSource>>,
    ) -> Result<Self> {
        let environment = load_environment(settings).await?;
        let credentials = Fetcher::new(credentials::choose(settings, source, &environment).await?);
        // The fetcher gives up first, with the better message.
        let cache = StaticStabilityCache::builder().load_timeout(2 * credentials::PATIENCE);
        let shared = environment
            .into_builder()
            .credentials_provider(credentials.provider())
            .identity_cache(cache.build())
            .build();
        let (kinesis, dynamodb) = (&settings.kinesis_endpoint, &settings.dynamodb_endpoint);
        let for_tables = match &settings.dynamodb_region {
            Some(name) => shared.to_builder().region(region(name)?).build(),
            None => shared.clone(),
        };
        let pooled = http::pooled();
        Ok(Self {
            kinesis: client!(aws_sdk_kinesis, &shared, kinesis, pooled.clone()),
            subscriber: client!(aws_sdk_kinesis, &shared, kinesis, http::unpooled()),
            dynamodb: client!(aws_sdk_dynamodb, &for_tables, dynamodb, pooled),
            credentials,
        })
    }
}

async fn load_environment(settings: &Settings) -> Result<SdkConfig> {
    // From this version on, credentials that a service calls expired are fetched again.
    let mut loader = aws_config::defaults(BehaviorVersion::v2026_12_14());
    let in_arn = settings.stream_arn().and_then(|arn| arn.split(':').nth(3));
    if let Some(region) = settings.region.as_deref().or(in_arn.filter(|name| !name.is_empty())) {
        loader = loader.region(Region::new(region.to_owned()));
    }
    if let Some(profile) = &settings.profile {
        check_profile(profile).await?;
        loader = loader.profile_name(profile);
    }
    let environment = loader.load().await;
    region(environment.region().map_or("", Region::as_ref))?;
    Ok(environment)
}

fn region(name: &str) -> Result<Region> {
    match name {
        "" => Err(misconfigured(NO_REGION)),
        _ if name.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Region::new(name.to_owned())),
        _ => Err(misconfigured(format!("{name:?} is not the name of a region"))),
    }
}

/// The SDK passes over a misspelt profile, and would act as whoever else it finds.
async fn check_profile(name: &str) -> Result<()> {
    let (disk, variables, files) = Default::default();
    let profiles = aws_config::profile::load(&disk, &variables, &files, None).await;
    match profiles.map_err(|error| misconfigured(explain(&error)))?.get_profile(name) {
        Some(_) => Ok(()),
        None => Err(misconfigured(format!("the AWS config files have no profile {name:?}"))),
    }
}
