use std::fs::{self, File};
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use futures::future::join_all;
use telekinesis_aws::{Connection, CredentialSource, Credentials, Settings};
use telekinesis_core::StreamService;
use telekinesis_core::clock::epoch_millis;
use telekinesis_core::error::code;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use crate::support::process::in_home;
use crate::support::*;

type Question = oneshot::Sender<Result<Credentials, String>>;

/// Passes each question to the test.
struct Source(UnboundedSender<Question>);

#[async_trait]
impl CredentialSource for Source {
    async fn credentials(&self) -> Result<Credentials, String> {
        let (question, answer) = oneshot::channel();
        self.0.send(question).unwrap();
        answer.await.unwrap()
    }
}

struct Provider(UnboundedReceiver<Question>);

impl Provider {
    fn behind(settings: Settings) -> (Self, Arc<dyn StreamService>) {
        let (source, questions) = mpsc::unbounded_channel();
        let connection = Connection::new(settings, Some(Arc::new(Source(source))));
        (Self(questions), connection.stream_service())
    }

    async fn answer(&mut self, answer: Result<Credentials, String>) {
        self.0.recv().await.unwrap().send(answer).expect("the answer is still awaited");
    }
}

fn expiring(id: &str, in_seconds: f64) -> Credentials {
    let now = epoch_millis(SystemTime::now()) as f64 / 1000.0;
    Credentials { expires_at: Some(now + in_seconds), ..keys(id) }
}

#[test]
fn concurrent_requests_share_one_refresh() {
    isolated(async {
        let mut server = Server::http1().await;
        let (mut provider, stream) = Provider::behind(settings(&server.url));
        let puts: Vec<_> = (0..8).map(|_| start_put(&stream)).collect();
        provider.answer(Ok(expiring("SHARED", 3600.0))).await;
        for _ in &puts {
            server.expect("PutRecord").await.reply(placed());
        }
        assert!(join_all(puts).await.into_iter().all(|put| put.unwrap().is_ok()));
        assert!(provider.0.is_empty());
    });
}

#[test]
fn credentials_are_fetched_again_before_they_expire_and_when_refused_as_expired() {
    isolated(async {
        let mut server = Server::http1().await;
        let (mut provider, stream) = Provider::behind(settings(&server.url));
        let mut put_with = async |credentials: Credentials| {
            let put = start_put(&stream);
            provider.answer(Ok(credentials.clone())).await;
            let request = server.expect("PutRecord").await;
            assert_eq!(request.signer().0, credentials.access_key_id);
            assert_eq!(request.header("x-amz-security-token"), TOKEN);
            (put, request)
        };
        let (put, mut request) = put_with(expiring("SOON", 9.9)).await;
        request.reply(placed());
        put.await.unwrap().unwrap();

        for (id, refusal) in
            [("A", "ExpiredTokenException"), ("B", "ExpiredToken"), ("C", "ExpiredToken")]
        {
            let (put, mut request) = put_with(keys(id)).await;
            request.refuse(refusal, "The security token included in the request is expired");
            let error = put.await.unwrap().unwrap_err();
            assert!(error.is(code::EXPIRED_TOKEN) && error.is_retryable(), "{error}");
        }
    });
}

#[test]
fn a_failure_is_reported_and_not_remembered() {
    isolated(async {
        let mut server = Server::http1().await;
        let (mut provider, stream) = Provider::behind(settings(&server.url));
        for (answer, cause) in
            [(Err("the vault is sealed".into()), "sealed"), (Ok(expiring("OLD", -1.0)), "expired")]
        {
            let failing = start_put(&stream);
            provider.answer(answer).await;
            let error = failing.await.unwrap().unwrap_err();
            assert!(error.is(code::CREDENTIALS) && error.is_retryable(), "{error}");
            assert!(error.message.contains(cause), "{error}");
        }
        tokio::join!(provider.answer(Ok(keys("NEW"))), put(&stream, &mut server));
    });
}

/// The SDK by itself gives a provider about six seconds.
#[test]
fn a_slow_provider_is_heard_even_if_it_outlasts_the_request_timeout() {
    isolated(async {
        let mut server = Server::http1().await;
        let hasty = Settings { request_timeout: SHORT_TIMEOUT, ..settings(&server.url) };
        let (mut provider, stream) = Provider::behind(hasty);
        let (mut other_provider, patient) = Provider::behind(settings(&server.url));
        let waiting = start_put(&patient);
        for _ in 0..4 {
            let error = start_put(&stream).await.unwrap().unwrap_err();
            assert!(error.is_retryable() && error.message.contains("credentials"), "{error}");
        }
        provider.answer(Ok(keys("SLOW"))).await;
        assert_eq!(put(&stream, &mut server).await.signer().0, "SLOW");

        assert!(!waiting.is_finished());
        other_provider.answer(Ok(keys("SLOW"))).await;
        server.next().await.reply(placed());
        waiting.await.unwrap().unwrap();
    });
}

#[test]
fn a_role_is_assumed_with_the_given_keys_and_nothing_logs_a_secret() {
    isolated(async {
        let log = File::create(in_home("log")).unwrap();
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(log).init();
        let (mut sts, mut server) = tokio::join!(Server::http1(), Server::http1());
        set_env("AWS_ENDPOINT_URL_STS", &sts.url);
        let role_arn = Some("arn:aws:iam::123456789012:role/writer".into());
        let settings = Settings { role_arn, ..settings(&server.url) };
        tracing::info!(?settings);
        let stream = connect(settings);
        let (request, ()) = tokio::join!(put(&stream, &mut server), async {
            let mut request = sts.next().await;
            assert_eq!(request.signer().0, "GIVEN");
            assert!(str::from_utf8(&request.body).unwrap().contains("role%2Fwriter"));
            let granted = format!(
                "<AssumeRoleResponse><AssumeRoleResult><Credentials>\
                <AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>\
                <SessionToken>{TOKEN}</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>\
                </Credentials></AssumeRoleResult></AssumeRoleResponse>"
            );
            request.reply_with(200, granted);
        });
        assert_eq!(request.signer().0, "ASSUMED");

        let log = fs::read_to_string(in_home("log")).unwrap();
        assert!(log.contains("PutRecord"));
        let leaks = log.lines().filter(|line| line.contains(SECRET) || line.contains(TOKEN));
        assert_eq!(leaks.map(|line| &line[..line.len().min(400)]).collect::<Vec<_>>(), [""; 0]);
    });
}

#[test]
fn a_role_that_is_refused_from_the_start_is_not_retried() {
    isolated(async {
        let mut server = Server::http1().await;
        set_env("AWS_ENDPOINT_URL_STS", &server.url);
        let role_arn = Some("arn:aws:iam::123456789012:role/writer".into());
        let put = start_put(&connect(Settings { role_arn, ..settings(&server.url) }));
        let denied = "<ErrorResponse><Error><Code>AccessDenied</Code>\
            <Message>not authorized to perform: sts:AssumeRole</Message></Error></ErrorResponse>";
        server.next().await.reply_with(403, denied);
        let error = put.await.unwrap().unwrap_err();
        assert!(!error.is_retryable() && error.message.contains("sts:AssumeRole"), "{error}");
    });
}
