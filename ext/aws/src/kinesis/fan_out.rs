//! Enhanced fan-out: registration, and a subscription's events as pages.

use aws_sdk_kinesis::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_kinesis::types::error::SubscribeToShardEventStreamError;
use aws_sdk_kinesis::types::{ConsumerStatus, SubscribeToShardEvent, SubscribeToShardEventStream};
use aws_smithy_types::event_stream::RawMessage;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use telekinesis_core::ServiceError;
use telekinesis_core::error::{Result, code};
use telekinesis_core::stream_service::{FanOutConsumer, Page, StartingPoint};

use super::shapes::{self, required};
use crate::Connection;
use crate::error::{explain, from_sdk, refusal, unless, unreadable};
use crate::fork::between_forks;

pub async fn find_or_register(
    connection: &Connection,
    stream_arn: &str,
    name: &str,
) -> Result<FanOutConsumer> {
    let find = || find(connection, stream_arn, name);
    if let Some(consumer) = unless(code::RESOURCE_NOT_FOUND, find().await)? {
        return Ok(consumer);
    }
    let reply = connection.attempt(|clients| {
        let request = clients.kinesis.register_stream_consumer();
        request.stream_arn(stream_arn).consumer_name(name).send().map_err(from_sdk)
    });
    match reply.await {
        Ok(reply) => {
            let consumer = required(reply.consumer, "consumer")?;
            Ok(consumer_of(consumer.consumer_arn, &consumer.consumer_status))
        }
        // Another worker registered it first, unless it is the stream that is busy.
        Err(busy) if busy.is(code::RESOURCE_IN_USE) => {
            unless(code::RESOURCE_NOT_FOUND, find().await)?.ok_or(busy)
        }
        Err(error) => Err(error),
    }
}

pub async fn subscribe(
    connection: &Connection,
    consumer_arn: &str,
    shard: &str,
    from: &StartingPoint,
) -> Result<BoxStream<'static, Result<Page>>> {
    let reply = connection.attempt(|clients| {
        let request = clients.subscriber.subscribe_to_shard().consumer_arn(consumer_arn);
        let request = request.shard_id(shard).starting_position(shapes::starting_position(from));
        request.send().map_err(from_sdk)
    });
    let pages = stream::try_unfold(reply.await?.event_stream, |mut events| async {
        while let Some(event) = between_forks(events.recv()).await.map_err(from_event_stream)? {
            if let SubscribeToShardEventStream::SubscribeToShardEvent(event) = event {
                return Ok(Some((page(event)?, events)));
            }
        }
        Ok(None)
    });
    Ok(pages.boxed())
}

async fn find(connection: &Connection, stream_arn: &str, name: &str) -> Result<FanOutConsumer> {
    let reply = connection.attempt(|clients| {
        let request = clients.kinesis.describe_stream_consumer();
        request.stream_arn(stream_arn).consumer_name(name).send().map_err(from_sdk)
    });
    let consumer = required(reply.await?.consumer_description, "consumer")?;
    Ok(consumer_of(consumer.consumer_arn, &consumer.consumer_status))
}

fn consumer_of(arn: String, status: &ConsumerStatus) -> FanOutConsumer {
    FanOutConsumer { arn, active: *status == ConsumerStatus::Active }
}

fn page(event: SubscribeToShardEvent) -> Result<Page> {
    let children = event.child_shards.into_iter().flatten().map(shapes::child_shard);
    let page = Page {
        records: event.records.into_iter().map(shapes::record).collect::<Result<_>>()?,
        // The SDK reads the null at a shard's end as an empty string.
        next: Some(event.continuation_sequence_number).filter(|number| !number.is_empty()),
        millis_behind_latest: event.millis_behind_latest.try_into().unwrap_or_default(),
        child_shards: children.collect::<Result<_>>()?,
    };
    // It reads a field that is missing the same way, and that is no proof of the end.
    if page.next.is_none() && page.child_shards.is_empty() {
        return Err(unreadable("an event has neither a continuation nor child shards"));
    }
    Ok(page)
}

fn from_event_stream(
    error: SdkError<SubscribeToShardEventStreamError, RawMessage>,
) -> ServiceError {
    let exception = error.raw_response().and_then(|message| match message {
        RawMessage::Decoded(message) => {
            let mut headers = message.headers().iter();
            let kind = headers.find(|header| header.name().as_str() == ":exception-type")?;
            Some(kind.value().as_string().ok()?.as_str())
        }
        _ => None,
    });
    match exception {
        Some(code) => refusal(code, &error.message().map_or_else(|| explain(&error), Into::into)),
        None => {
            ServiceError::new(code::NETWORK, format!("the subscription broke: {}", explain(&error)))
        }
    }
}
