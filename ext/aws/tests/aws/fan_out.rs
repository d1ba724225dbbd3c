//! The adapter's side of enhanced fan-out, against a scripted HTTP/2 server.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use hyper::Version;
use serde_json::{Value, json};
use telekinesis_aws::Settings;
use telekinesis_core::clock::from_epoch_millis;
use telekinesis_core::error::{Result, code};
use telekinesis_core::stream_service::{FanOutConsumer, Page, StartingPoint};
use telekinesis_core::{SequenceNumber, StreamService};
use tokio::join;

use crate::support::events::{frame, last_event, records_event};
use crate::support::server::Mishap;
use crate::support::*;

pub const CONSUMER: &str = "arn:aws:kinesis:eu-west-3:123456789012:stream/events/consumer/app:1";

type Break<'a> = &'a dyn Fn(&Exchange);
type Pages = BoxStream<'static, Result<Page>>;

pub fn consumer(status: &str) -> Value {
    let consumer = json!({ "ConsumerARN": CONSUMER, "ConsumerStatus": status });
    json!({ "Consumer": consumer, "ConsumerDescription": consumer })
}

async fn start() -> (Server, Arc<dyn StreamService>) {
    let server = Server::http2().await;
    let stream = connect(settings(&server.url));
    (server, stream)
}

async fn subscribe(stream: &Arc<dyn StreamService>, server: &mut Server) -> (Pages, Exchange) {
    let from = StartingPoint::AfterSequenceNumber(SequenceNumber::parse("5").unwrap());
    let (pages, request) = join!(stream.subscribe(CONSUMER, SHARD, &from), async {
        let mut request = server.expect("SubscribeToShard").await;
        request.accept_subscription();
        request
    });
    let position = json!({ "Type": "AFTER_SEQUENCE_NUMBER", "SequenceNumber": "5" });
    let asked = json!({ "ConsumerARN": CONSUMER, "ShardId": SHARD, "StartingPosition": position });
    assert_eq!((request.json(), request.head.version), (asked, Version::HTTP_2));
    (pages.unwrap(), request)
}

async fn next(pages: &mut Pages) -> Page {
    pages.try_next().await.unwrap().unwrap()
}

#[test]
fn a_consumer_is_registered_if_missing_even_in_a_race() {
    isolated(async {
        let (mut server, stream) = start().await;
        let (find, register) = ("DescribeStreamConsumer", "RegisterStreamConsumer");
        let missing = (find, Err(code::RESOURCE_NOT_FOUND));
        let in_use = (register, Err(code::RESOURCE_IN_USE));
        for (script, expected) in [
            (vec![(find, Ok("ACTIVE"))], Ok(true)),
            (vec![missing, (register, Ok("CREATING"))], Ok(false)),
            (vec![missing, in_use, (find, Ok("ACTIVE"))], Ok(true)),
            (vec![missing, in_use, missing], Err(code::RESOURCE_IN_USE)),
            (vec![(find, Err(code::ACCESS_DENIED))], Err(code::ACCESS_DENIED)),
        ] {
            let (found, ()) = join!(stream.fan_out_consumer(ARN, "app"), async {
                for (operation, answer) in script {
                    let mut request = server.expect(operation).await;
                    assert_eq!(request.json(), json!({ "StreamARN": ARN, "ConsumerName": "app" }));
                    match answer {
                        Ok(status) => request.reply(consumer(status)),
                        Err(code) => request.refuse(code, ""),
                    }
                }
            });
            let expected = expected.map(|active| FanOutConsumer { arn: CONSUMER.into(), active });
            assert_eq!(found.map_err(|error| error.code), expected.map_err(String::from));
        }
    });
}

#[test]
fn events_become_pages_until_the_shard_ends() {
    isolated(async {
        let (mut server, stream) = start().await;
        let (mut pages, subscription) = subscribe(&stream, &mut server).await;
        subscription.write(frame("event", "AddedLater", &json!({})));
        for piece in frame("event", "SubscribeToShardEvent", &records_event(1..=2)).chunks(7) {
            subscription.write(piece.to_vec());
        }
        let page = next(&mut pages).await;
        assert_eq!((page.next.as_deref(), page.millis_behind_latest), (Some("25"), 7));
        let [_, record] = &page.records[..] else { panic!("{page:?}") };
        assert_eq!((&*record.data, record.sequence_number.as_str()), (&b"2"[..], "20"));
        assert_eq!(record.arrival, from_epoch_millis(1_799_000_000_123));

        let mut last = last_event(3..=3, "child");
        subscription.send_event(&last);
        last.as_object_mut().unwrap().remove("ContinuationSequenceNumber");
        subscription.send_event(&last);
        drop(subscription);
        let page = next(&mut pages).await;
        assert_eq!(next(&mut pages).await, page);
        assert_eq!((page.records.len(), page.next), (1, None));
        assert_eq!(
            (&*page.child_shards[0].id, &*page.child_shards[0].parents[0]),
            ("child", SHARD)
        );
        assert!(pages.next().await.is_none());
    });
}

#[test]
fn goaway_lets_a_subscription_run_out() {
    isolated(async {
        let (mut server, stream) = start().await;
        for _ in 0..2 {
            let (mut pages, subscription) = subscribe(&stream, &mut server).await;
            subscription.suffer(Mishap::GoAway);
            for number in 1..=3 {
                subscription.send_records(number..=number);
                assert!(next(&mut pages).await.next.is_some());
            }
            drop(subscription);
            assert!(pages.next().await.is_none());
        }
    });
}

#[test]
fn every_break_is_an_error_and_never_the_end_of_the_shard() {
    isolated(async {
        let (mut server, stream) = start().await;
        let event = || frame("event", "SubscribeToShardEvent", &records_event(2..=2));
        let breaks: [(Break, _); 7] = [
            (&Exchange::reset, code::NETWORK),
            (&|it| it.suffer(Mishap::Cut), code::NETWORK),
            (&|it| it.write(event()[..50].to_vec()), code::NETWORK),
            (&|it| it.write([&event()[..150], b"damage", &event()[156..]].concat()), code::NETWORK),
            (&|it| it.send_event(&json!({ "Records": [] })), code::NETWORK),
            (&|it| it.send_exception(code::RESOURCE_IN_USE, "taken"), code::RESOURCE_IN_USE),
            (&|it| it.send_exception("ThrottlingException", "unmodelled"), "ThrottlingException"),
        ];
        for (index, (befall, code)) in breaks.into_iter().enumerate() {
            let (mut pages, subscription) = subscribe(&stream, &mut server).await;
            subscription.send_records(1..=1);
            next(&mut pages).await;
            befall(&subscription);
            // A cut must come before the reply's orderly end.
            let _open = (index < 2).then_some(subscription);
            let error = pages.try_next().await.unwrap_err();
            assert!(error.is(code) && error.is_retryable(), "break {index}: {error}");
        }
    });
}

#[test]
fn the_request_timeout_bounds_the_start_of_a_subscription_but_not_its_life() {
    isolated(async {
        let mut server = Server::http2().await;
        let stream = connect(Settings { request_timeout: SHORT_TIMEOUT, ..settings(&server.url) });
        let (mut pages, lasting) = subscribe(&stream, &mut server).await;
        let subscribe = || stream.subscribe(CONSUMER, SHARD, &StartingPoint::Latest);

        let (refused, ()) =
            join!(subscribe(), async { server.next().await.refuse(code::RESOURCE_IN_USE, "") });
        assert!(refused.err().unwrap().is(code::RESOURCE_IN_USE));
        let (silent, _open) = join!(subscribe(), async {
            let mut request = server.next().await;
            request.begin(200);
            request
        });
        assert!(silent.err().unwrap().is(code::TIMEOUT));

        lasting.send_records(1..=1);
        next(&mut pages).await;
        drop(pages);
        lasting.abandoned().await;
    });
}

#[test]
fn subscriptions_that_nobody_reads_hold_up_no_other() {
    isolated(async {
        let (mut server, stream) = start().await;
        let mut backlog = records_event(1..=1);
        backlog["Records"][0]["Data"] = "AAAA".repeat(1 << 20).into();
        let mut paused = Vec::new();
        for _ in 0..4 {
            let (pages, subscription) = subscribe(&stream, &mut server).await;
            subscription.send_event(&backlog);
            paused.push((pages, subscription));
        }
        let (mut pages, subscription) = subscribe(&stream, &mut server).await;
        subscription.send_event(&backlog);
        assert_eq!(next(&mut pages).await.records[0].data.len(), 3 << 20);
        put(&stream, &mut server).await;
    });
}
