//! A whole worker reading by enhanced fan-out from the scripted HTTP/2 server.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use serde_json::{Value, json};
use telekinesis_core::clock::Clock;
use telekinesis_core::consumer::{
    Assignment, Batch, Environment, InitialPosition, Outcome, Processor, Processors, Settings,
    ShutdownReason, Stopped, Worker,
};
use telekinesis_core::error::code;
use telekinesis_core::events::Events;
use telekinesis_core::memory::Backend;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::fan_out::consumer;
use crate::support::events::{last_event, whole_range};
use crate::support::server::Mishap;
use crate::support::*;

const CHILD: &str = "shardId-000000000001";

type Break = fn(&Exchange);

#[test]
fn reading_goes_on_without_a_gap_however_a_subscription_ends() {
    isolated(follow(async |stage| {
        let endings: [(Break, _); 5] = [
            (|_| (), true),
            (|it| it.suffer(Mishap::GoAway), true),
            (Exchange::reset, false),
            (|it| it.suffer(Mishap::Cut), false),
            (|it| it.send_exception(code::INTERNAL_FAILURE, ""), false),
        ];
        let mut subscription = stage.accept(SHARD, json!({ "Type": "TRIM_HORIZON" })).await;
        for (number, (befall, runs_out)) in (1..).zip(endings) {
            stage.deliver(&subscription, number..=number).await;
            befall(&subscription);
            let _open = (!runs_out).then_some(subscription);
            subscription = stage.accept(SHARD, after(number)).await;
        }
        stage.deliver(&subscription, 6..=9).await;
        assert_eq!(stage.registrations.load(Ordering::Relaxed), 1);
    }));
}

#[test]
fn a_silent_subscription_is_replaced_even_if_the_first_try_is_refused() {
    isolated(follow(async |stage| {
        let silent = stage.accept(SHARD, json!({ "Type": "TRIM_HORIZON" })).await;
        stage.deliver(&silent, 1..=3).await;
        silent.suffer(Mishap::Silence);
        stage.subscriptions.recv().await.unwrap().refuse(code::RESOURCE_IN_USE, "");
        let subscription = stage.accept(SHARD, after(3)).await;
        stage.deliver(&subscription, 4..=5).await;
    }));
}

#[test]
fn a_child_is_read_after_the_last_records_of_its_parent() {
    isolated(follow(async |stage| {
        let parent = stage.accept(SHARD, json!({ "Type": "TRIM_HORIZON" })).await;
        stage.deliver(&parent, 1..=2).await;
        stage.shards.send_replace(json!([
            {
                "ShardId": SHARD,
                "HashKeyRange": whole_range(),
                "SequenceNumberRange": { "StartingSequenceNumber": "1", "EndingSequenceNumber": "49" },
            },
            { "ShardId": CHILD, "ParentShardId": SHARD, "HashKeyRange": whole_range() },
        ]));
        parent.send_event(&last_event(3..=4, CHILD));
        drop(parent);
        let child = stage.accept(CHILD, json!({ "Type": "TRIM_HORIZON" })).await;
        assert_eq!(stage.delivered.len(), 2);
        child.send_records(5..=6);
        stage.expect(3..=6).await;
    }));
}

/// What a script sees of the service and of the processors.
struct Stage {
    subscriptions: UnboundedReceiver<Exchange>,
    delivered: UnboundedReceiver<u64>,
    shards: tokio::sync::watch::Sender<Value>,
    registrations: Arc<AtomicUsize>,
}

impl Stage {
    async fn accept(&mut self, shard: &str, from: Value) -> Exchange {
        let mut request = self.subscriptions.recv().await.unwrap();
        let asked = request.json();
        assert_eq!((&asked["ShardId"], &asked["StartingPosition"]), (&json!(shard), &from));
        request.accept_subscription();
        request
    }

    async fn deliver(&mut self, subscription: &Exchange, numbers: RangeInclusive<u64>) {
        subscription.send_records(numbers.clone());
        self.expect(numbers).await;
    }

    async fn expect(&mut self, numbers: RangeInclusive<u64>) {
        for number in numbers {
            assert_eq!(self.delivered.recv().await, Some(number));
        }
    }
}

/// The continuation that follows this record.
fn after(number: u64) -> Value {
    json!({ "Type": "AFTER_SEQUENCE_NUMBER", "SequenceNumber": format!("{number}5") })
}

/// Runs a worker for as long as the script, and checks that it delivers nothing more.
async fn follow(script: impl AsyncFnOnce(&mut Stage)) {
    let server = Server::http2().await;
    let world = Environment {
        service: connect(settings(&server.url)),
        store: Backend::default().lease_store("app"),
        events: Events::default(),
        clock: Clock::System,
        seed: 1,
    };
    let settings = Settings {
        app: "app".into(),
        worker_id: "worker".into(),
        initial_position: InitialPosition::TrimHorizon,
        fan_out: true,
        auto_checkpoint: true,
        ..Settings::default()
    };
    let (sink, delivered) = mpsc::unbounded_channel();
    let worker = Worker::new(settings, world, Arc::new(Sink(sink)));
    let mut stage = raise_stage(server, delivered);
    let running = async { assert_eq!(worker.run().await.unwrap(), Stopped::Cleanly) };
    tokio::join!(running, async {
        script(&mut stage).await;
        worker.stop(None);
    });
    assert!(stage.delivered.is_empty());
}

/// Answers all but the subscriptions. The consumer is missing until it has been registered.
fn raise_stage(mut server: Server, delivered: UnboundedReceiver<u64>) -> Stage {
    let (forward, subscriptions) = mpsc::unbounded_channel();
    let first_shard = json!([{ "ShardId": SHARD, "HashKeyRange": whole_range() }]);
    let (shards, listing) = tokio::sync::watch::channel(first_shard);
    let registrations = Arc::new(AtomicUsize::new(0));
    let stage = Stage { subscriptions, delivered, shards, registrations: registrations.clone() };
    tokio::spawn(async move {
        loop {
            let mut request = server.next().await;
            match request.operation() {
                "DescribeStreamSummary" => request.reply(json!({ "StreamDescriptionSummary": {
                    "StreamARN": ARN, "StreamStatus": "ACTIVE", "RetentionPeriodHours": 24,
                }})),
                "ListShards" => request.reply(json!({ "Shards": *listing.borrow() })),
                "DescribeStreamConsumer" => match registrations.load(Ordering::Relaxed) {
                    0 => request.refuse(code::RESOURCE_NOT_FOUND, ""),
                    _ => request.reply(consumer("ACTIVE")),
                },
                "RegisterStreamConsumer" => {
                    registrations.fetch_add(1, Ordering::Relaxed);
                    request.reply(consumer("CREATING"));
                }
                _ => drop(forward.send(request)),
            }
        }
    });
    stage
}

#[derive(Clone)]
struct Sink(UnboundedSender<u64>);

impl Processors for Sink {
    fn create(&self, _: Assignment) -> Box<dyn Processor> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Processor for Sink {
    async fn init(&mut self) -> Outcome {
        Ok(())
    }

    async fn process(&mut self, batch: Batch) -> Outcome {
        for record in batch.records() {
            self.0.send(str::from_utf8(&record.data).unwrap().parse().unwrap()).unwrap();
        }
        Ok(())
    }

    async fn shutdown(&mut self, _: ShutdownReason) -> Outcome {
        Ok(())
    }
}
