//! How the settings and the environment decide where a request goes.

use telekinesis_aws::{Connection, Settings};
use telekinesis_core::ServiceError;
use telekinesis_core::error::code;
use tokio::join;

use crate::support::*;

async fn refusal_of(settings: Settings) -> ServiceError {
    let settings = Settings { request_timeout: 5 * SHORT_TIMEOUT, ..settings };
    let error = start_put(&connect(settings)).await.unwrap().unwrap_err();
    assert!(error.is(code::CONFIGURATION) && !error.is_retryable(), "{error}");
    error
}

#[test]
fn a_connection_is_made_without_a_runtime() {
    let json = r#"{"stream": "events", "request_timeout": 0.5, "credentials": null}"#;
    let connection = Connection::new(serde_json::from_str(json).unwrap(), None);
    assert_eq!(connection.stream_service().stream(), "events");
    assert_eq!(connection.lease_store("app").table(), "app");
}

#[test]
fn the_region_is_the_option_then_the_arn_then_the_environment() {
    isolated(async {
        set_env("AWS_REGION", "ap-south-1");
        let mut server = Server::http1().await;
        for (stream, region, expected) in [
            (ARN, Some("us-west-2"), "us-west-2"),
            (ARN, None, "eu-west-3"),
            ("events", None, "ap-south-1"),
        ] {
            let (stream, region) = (stream.into(), region.map(Into::into));
            let stream = connect(Settings { stream, region, ..settings(&server.url) });
            assert_eq!(put(&stream, &mut server).await.signer().1, expected);
        }
    });
}

#[test]
fn unusable_settings_are_explained_and_not_retried() {
    isolated(async {
        let server = Server::http1().await;
        let usual = || settings(&server.url);
        let error = refusal_of(Settings { region: None, ..usual() }).await;
        assert!(error.message.contains("region:") && error.message.contains("AWS_REGION"));
        let error = refusal_of(settings(&format!("{}/a b", server.url))).await;
        assert!(error.message.contains("a b"), "{error}");
        let error = refusal_of(Settings { credentials: None, ..usual() }).await;
        assert!(error.message.contains("AWS_ACCESS_KEY_ID"), "{error}");
        let error = refusal_of(Settings { credentials: Some(keys("ID\n")), ..usual() }).await;
        assert!(error.message.contains("line break"), "{error}");
        let region = Some("us-east-1\n".into());
        let error = refusal_of(Settings { region, ..usual() }).await;
        assert!(error.message.contains("region"), "{error}");
        set_env("AWS_USE_FIPS_ENDPOINT", "true");
        let error = refusal_of(usual()).await;
        assert!(error.message.contains("FIPS"), "{error}");
        assert!(server.is_idle());
    });
}

#[test]
fn the_endpoint_is_the_option_then_the_service_variable_then_the_general_one() {
    isolated(async {
        let (mut given, mut specific, mut general) =
            join!(Server::http1(), Server::http1(), Server::http1());
        set_env("AWS_ENDPOINT_URL_KINESIS", &specific.url);
        set_env("AWS_ENDPOINT_URL", &general.url);
        put(&connect(settings(&given.url)), &mut given).await;

        let unset = Settings { kinesis_endpoint: None, dynamodb_endpoint: None, ..settings("") };
        let connection = Connection::new(unset, None);
        put(&connection.stream_service(), &mut specific).await;
        let table = connection.lease_store("app");
        let (item, request) = join!(table.get_coordinator_item("state", "Leader"), async {
            let mut request = general.expect("GetItem").await;
            request
                .reply(serde_json::json!({ "Item": { "a": { "N": "1" }, "b": { "BOOL": true } } }));
            request.json()
        });
        assert_eq!(Vec::from_iter(item.unwrap().unwrap().keys()), ["a"]);
        assert!(request["Key"]["key"]["S"] == "Leader" && request["ConsistentRead"] == true);
    });
}

#[test]
fn the_proxy_variables_are_honoured() {
    isolated(async {
        let (mut proxy, mut service) = join!(Server::http1(), Server::http1());
        set_env("http_proxy", &proxy.url);
        set_env("no_proxy", "localhost");
        let request = put(&connect(settings(&service.url)), &mut proxy).await;
        assert_eq!(request.head.uri.to_string(), format!("{}/", service.url));
        let exempt = service.url.replace("127.0.0.1", "localhost");
        put(&connect(settings(&exempt)), &mut service).await;
    });
}

#[test]
fn a_named_profile_comes_before_keys_in_the_environment() {
    isolated(async {
        set_env("AWS_ACCESS_KEY_ID", "ENVIRONMENT");
        set_env("AWS_SECRET_ACCESS_KEY", SECRET);
        write_file(
            ".aws/config",
            "[profile a]\nregion=eu-north-1\n[profile b]\nregion=sa-east-1\n",
        );
        write_file(".aws/credentials", "[a]\r\naws_access_key_id=A\r\naws_secret_access_key=s\r\n");
        let mut server = Server::http1().await;
        let usual = Settings { credentials: None, ..settings(&server.url) };
        let with =
            |name: &str| Settings { profile: Some(name.into()), region: None, ..usual.clone() };

        for (settings, expected) in [
            (usual.clone(), ("ENVIRONMENT", "us-east-1")),
            (with("a"), ("A", "eu-north-1")),
            (with("b"), ("ENVIRONMENT", "sa-east-1")),
        ] {
            assert_eq!(put(&connect(settings), &mut server).await.signer(), expected);
        }
        let error = refusal_of(Settings { region: usual.region.clone(), ..with("misspelt") }).await;
        assert!(error.message.contains("misspelt"), "{error}");
    });
}
