//! Enhanced fan-out: registered consumers and their subscriptions.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::time::{Instant, timeout_at};

use super::position::Position;
use super::refusal;
use super::service::{MAX_PAGE_RECORDS, Service};
use super::stream::Stream;
use crate::error::{Result, code};
use crate::stream_service::{FanOutConsumer, Page, StartingPoint};

const MAX_CONSUMERS: usize = 20;
const SUBSCRIPTION_LIFE: Duration = Duration::from_secs(300);
/// How soon one subscription may replace another.
const TAKEOVER_AFTER: Duration = Duration::from_secs(5);
/// How often a quiet shard sends an empty page.
const HEARTBEAT: Duration = Duration::from_secs(5);

pub struct Consumer {
    arn: String,
    active: bool,
    /// When the current subscription to each shard began.
    subscribed: BTreeMap<u64, Instant>,
}

/// A new consumer is still being created. It is active from the next look.
pub fn register(stream: &mut Stream, name: &str) -> Result<FanOutConsumer> {
    if let Some(consumer) = stream.consumers.get_mut(name) {
        consumer.active = true;
        return Ok(FanOutConsumer { arn: consumer.arn.clone(), active: true });
    }
    if stream.consumers.len() >= MAX_CONSUMERS {
        let message = format!("Stream {} has {MAX_CONSUMERS} consumers already.", stream.name);
        return Err(refusal("LimitExceededException", message));
    }
    stream.consumers_registered += 1;
    let arn = format!("{}/consumer/{name}:{}", stream.arn(), stream.consumers_registered);
    let consumer = Consumer { arn: arn.clone(), active: false, subscribed: BTreeMap::new() };
    stream.consumers.insert(name.into(), consumer);
    Ok(FanOutConsumer { arn, active: false })
}

pub fn subscribe(
    service: &Service,
    consumer_arn: &str,
    shard: &str,
    from: &StartingPoint,
) -> Result<BoxStream<'static, Result<Page>>> {
    let began = Instant::now();
    let reader = service.serve(|stream, now| {
        let reader = stream.seek(shard, from, now)?;
        let consumer = find(stream, consumer_arn)?;
        if !consumer.active {
            return Err(refusal(code::RESOURCE_IN_USE, format!("{consumer_arn} is not active.")));
        }
        if consumer.subscribed.get(&reader.shard).is_some_and(|at| at.elapsed() < TAKEOVER_AFTER) {
            return Err(refusal(code::RESOURCE_IN_USE, format!("{shard} has a new subscription.")));
        }
        consumer.subscribed.insert(reader.shard, began);
        Ok(reader)
    })?;
    let (service, consumer_arn) = (service.clone(), consumer_arn.into());
    let subscription =
        Subscription { service, consumer_arn, reader, began, next_heartbeat: began, ended: false };
    let pages = stream::try_unfold(subscription, |mut subscription| async {
        Ok(subscription.next_page().await?.map(|page| (page, subscription)))
    });
    Ok(pages.boxed())
}

fn find<'a>(stream: &'a mut Stream, arn: &str) -> Result<&'a mut Consumer> {
    let consumer = stream.consumers.values_mut().find(|consumer| consumer.arn == arn);
    consumer.ok_or_else(|| refusal(code::RESOURCE_NOT_FOUND, format!("Consumer {arn} not found.")))
}

struct Subscription {
    service: Service,
    consumer_arn: String,
    reader: Position,
    began: Instant,
    next_heartbeat: Instant,
    ended: bool,
}

impl Subscription {
    async fn next_page(&mut self) -> Result<Option<Page>> {
        let expiry = self.began + SUBSCRIPTION_LIFE;
        while !self.ended && Instant::now() < expiry {
            let (page, changed) = self.service.serve(|stream, now| {
                let current = find(stream, &self.consumer_arn)?.subscribed.get(&self.reader.shard);
                if current != Some(&self.began) {
                    return Err(refusal(code::RESOURCE_IN_USE, "Another subscription took over."));
                }
                // Made under the lock, so that it misses no record.
                let changed = stream.log(self.reader)?.changed.clone().notified_owned();
                Ok((stream.read(&mut self.reader, MAX_PAGE_RECORDS, now)?, changed))
            })?;
            self.ended = page.next.is_none();
            if self.ended || !page.records.is_empty() || Instant::now() >= self.next_heartbeat {
                self.next_heartbeat = Instant::now() + HEARTBEAT;
                return Ok(Some(page));
            }
            timeout_at(self.next_heartbeat.min(expiry), changed).await.ok();
        }
        Ok(None)
    }
}
