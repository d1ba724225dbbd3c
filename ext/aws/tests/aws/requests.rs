//! Single attempts, and what becomes of each way in which they fail.

use std::time::Duration;

use serde_json::json;
use telekinesis_aws::Settings;
use telekinesis_core::clock::from_epoch_millis;
use telekinesis_core::error::code;
use tokio::join;
use tokio::time::sleep;

use crate::support::events::whole_range;
use crate::support::server::Mishap;
use crate::support::*;

#[test]
fn each_failure_is_named_and_tried_only_once() {
    isolated(async {
        let mut server = Server::http1().await;
        let stream = connect(settings(&server.url));
        let aws = |code, message: &str| json!({ "__type": code, "message": message }).to_string();
        let quoting = format!("No match.\n\nThe Canonical String should have been '{TOKEN}'");
        for (status, body, code, retryable) in [
            (400, aws(code::THROUGHPUT_EXCEEDED, "slow down"), code::THROUGHPUT_EXCEEDED, true),
            (400, aws("com.amazon#AccessDeniedException", "no"), code::ACCESS_DENIED, false),
            (500, aws("InternalFailure", ""), code::INTERNAL_FAILURE, true),
            (400, aws("InvalidSignatureException", &quoting), "InvalidSignatureException", false),
            (400, aws("InvalidSignatureException", "Signature expired: "), "RequestExpired", true),
            (502, "<html>Bad gateway</html>".into(), "Http502", true),
            (404, String::new(), "Http404", false),
            (200, "<html>Welcome</html>".into(), code::NETWORK, true),
        ] {
            let put = start_put(&stream);
            server.expect("PutRecord").await.reply_with(status, body);
            let error = put.await.unwrap().unwrap_err();
            assert_eq!((&*error.code, error.is_retryable()), (code, retryable), "{error}");
            assert_eq!((error.status, error.request_id), (Some(status), Some("request-1".into())));
            assert!(!error.message.contains(TOKEN) && server.is_idle());
        }
    });
}

#[test]
fn a_broken_connection_is_a_network_error_that_names_the_host() {
    isolated(async {
        let mut server = Server::http1().await;
        let stream = connect(settings(&server.url.replace("//", "//user:password@")));
        let put = start_put(&stream);
        drop(server.next().await);
        let error = put.await.unwrap().unwrap_err();
        assert!(error.is(code::NETWORK) && !error.message.contains("password"), "{error}");
        assert!(error.message.contains(server.url.trim_start_matches("http://")), "{error}");
    });
}

#[test]
fn an_untrusted_certificate_is_refused() {
    isolated(async {
        let server = Server::http2().await;
        let _trusted_instead = Server::http2().await;
        let error = start_put(&connect(settings(&server.url))).await.unwrap().unwrap_err();
        assert!(error.message.contains("certificate") && server.is_idle(), "{error}");
    });
}

#[test]
fn a_stalled_attempt_times_out_and_the_next_takes_a_new_connection() {
    isolated(async {
        let (http2, http1) = (Server::http2().await, Server::http1().await);
        let stall_twice = async |mut server: Server| {
            let stream =
                connect(Settings { request_timeout: SHORT_TIMEOUT, ..settings(&server.url) });
            for with_half_a_body in [false, true] {
                let healthy = put(&stream, &mut server).await.connection;
                let stalled = start_put(&stream);
                let mut request = server.next().await;
                if with_half_a_body {
                    request.begin(200);
                    request.write(r#"{"ShardId":"#);
                }
                let error = stalled.await.unwrap().unwrap_err();
                assert!(error.is(code::TIMEOUT) && error.message.contains("request_timeout"));
                assert!(put(&stream, &mut server).await.connection > healthy);
            }
        };
        join!(stall_twice(http2), stall_twice(http1));
    });
}

#[test]
fn a_connection_is_shared_until_it_is_retired_or_a_request_on_it_is_abandoned() {
    isolated(async {
        let mut server = Server::http2().await;
        let stream = connect(settings(&server.url));
        let first = put(&stream, &mut server).await.connection;

        let refused = start_put(&stream);
        server.next().await.refuse(code::THROUGHPUT_EXCEEDED, "");
        refused.await.unwrap().unwrap_err();

        let abandoned = start_put(&stream);
        let request = server.next().await;
        assert_eq!(request.connection, first);
        request.suffer(Mishap::Silence);
        abandoned.abort();
        abandoned.await.unwrap_err();
        assert_ne!(put(&stream, &mut server).await.connection, first);
    });
}

/// The SDK by itself gives up on a body after five seconds of silence, and keeps a connection 90.
#[test]
fn a_slow_reply_is_awaited_and_an_idle_connection_is_not_used_again() {
    isolated(async {
        let mut server = Server::http1().await;
        let (idle, busy) = (connect(settings(&server.url)), connect(settings(&server.url)));
        let before = put(&idle, &mut server).await.connection;
        let slow = start_put(&busy);
        let mut request = server.next().await;
        request.begin(200);
        request.write(" ");
        sleep(Duration::from_secs(8)).await;
        request.write(placed().to_string());
        drop(request);
        slow.await.unwrap().unwrap();
        assert_ne!(put(&idle, &mut server).await.connection, before);
    });
}

#[test]
fn later_pages_of_a_listing_are_asked_for_by_token_alone() {
    isolated(async {
        let mut server = Server::http1().await;
        let stream = connect(Settings { stream: ARN.into(), ..settings(&server.url) });
        let page = |numbers: std::ops::Range<u32>, token: Option<&str>| {
            let shard =
                |id: u32| json!({ "ShardId": id.to_string(), "HashKeyRange": whole_range() });
            json!({ "Shards": Vec::from_iter(numbers.map(shard)), "NextToken": token })
        };
        let (expired, ()) = join!(stream.list_shards(), async {
            server.next().await.reply(page(0..1000, Some("old")));
            server.next().await.refuse(code::EXPIRED_NEXT_TOKEN, "");
        });
        assert!(expired.unwrap_err().is_retryable());

        let (shards, ()) = join!(stream.list_shards(), async {
            for (asked, page) in [
                (json!({ "StreamARN": ARN }), page(0..1000, Some("a"))),
                (json!({ "NextToken": "a" }), page(0..0, Some("b"))),
                (json!({ "NextToken": "b" }), page(1000..2500, None)),
            ] {
                let mut request = server.expect("ListShards").await;
                assert_eq!(request.json(), asked);
                request.reply(page);
            }
        });
        assert!(shards.unwrap().iter().map(|shard| shard.id.parse::<u32>().unwrap()).eq(0..2500));
    });
}

#[test]
fn a_summary_tells_the_record_limit_the_distribution_and_the_services_time() {
    isolated(async {
        let mut server = Server::http1().await;
        let stream = connect(settings(&server.url));
        let summary = json!({ "StreamDescriptionSummary": {
            "StreamARN": ARN, "StreamStatus": "ACTIVE",
            "MaxRecordSizeInKiB": 10240, "RecordDistributionStrategy": "AUTO",
        }});
        let (summary, ()) = join!(stream.describe(), async { server.next().await.reply(summary) });
        let summary = summary.unwrap();
        assert_eq!((summary.max_record_bytes, summary.placed_by_key), (10 << 20, false));
        assert_eq!(summary.created_at, None);
        assert_eq!(summary.service_time, Some(from_epoch_millis(1_799_064_000_000)));
    });
}
