//! The stream service on Kinesis.

mod bodies;
mod fan_out;
mod interceptors;
mod shapes;

use async_trait::async_trait;
use aws_sdk_kinesis::operation::get_records::GetRecordsOutput;
use aws_sdk_kinesis::operation::put_records::PutRecordsOutput;
use aws_sdk_kinesis::primitives::Blob;
use futures::TryFutureExt;
use futures::stream::BoxStream;
use telekinesis_core::error::Result;
use telekinesis_core::stream_service::{
    FanOutConsumer, Page, Placement, StartingPoint, StreamSummary,
};
use telekinesis_core::{Entry, Shard, ShardId, StreamService};

use crate::Connection;
use crate::error::from_sdk;
use interceptors::{RawReply, RawRequest, ServiceTime};
use shapes::required;

pub struct Stream(pub Connection);

/// A request names the stream one way or the other.
impl Stream {
    fn arn(&self) -> Option<String> {
        self.0.settings().stream_arn().map(Into::into)
    }

    fn name(&self) -> Option<String> {
        self.0.settings().stream_arn().is_none().then(|| self.stream().into())
    }
}

#[async_trait]
impl StreamService for Stream {
    fn stream(&self) -> &str {
        &self.0.settings().stream
    }

    async fn describe(&self) -> Result<StreamSummary> {
        let time = ServiceTime::default();
        let reply = self.0.attempt(|clients| {
            let request = clients.kinesis.describe_stream_summary();
            let request = request.set_stream_name(self.name()).set_stream_arn(self.arn());
            request.customize().interceptor(time.clone()).send().map_err(from_sdk)
        });
        let summary = required(reply.await?.stream_description_summary, "stream description")?;
        Ok(shapes::summary(summary, time.get()))
    }

    async fn list_shards(&self) -> Result<Vec<Shard>> {
        let (mut shards, mut token) = (Vec::new(), None);
        loop {
            let page = self.0.attempt(|clients| {
                let request = clients.kinesis.list_shards();
                // Kinesis refuses a token that comes with the stream's name or ARN.
                let request = match token {
                    Some(token) => request.next_token(token),
                    None => request.set_stream_name(self.name()).set_stream_arn(self.arn()),
                };
                request.send().map_err(from_sdk)
            });
            let page = page.await?;
            for shard in required(page.shards, "list of shards")? {
                shards.push(shapes::listed_shard(shard)?);
            }
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(shards);
            }
        }
    }

    async fn put_record(&self, entry: &Entry) -> Result<Placement> {
        let reply = self.0.attempt(|clients| {
            clients
                .kinesis
                .put_record()
                .set_stream_name(self.name())
                .set_stream_arn(self.arn())
                .partition_key(&*entry.partition_key)
                .set_explicit_hash_key(entry.explicit_hash_key.map(|key| key.to_string()))
                .data(Blob::from_maybe_shared(entry.data.clone()))
                .send()
                .map_err(from_sdk)
        });
        let reply = reply.await?;
        let sequence_number = shapes::sequence_number(reply.sequence_number)?;
        Ok(Placement { shard_id: reply.shard_id.into(), sequence_number })
    }

    async fn put_records(&self, entries: &[Entry]) -> Result<Vec<Result<ShardId>>> {
        let reply = RawReply::instead_of(|| {
            PutRecordsOutput::builder().set_records(Some(Vec::new())).build()
        });
        let sent = self.0.attempt(|clients| {
            // The SDK still needs the ARN, to choose the endpoint.
            let request = clients.kinesis.put_records().set_stream_arn(self.arn()).customize();
            let body = RawRequest(bodies::put_records(self.0.settings(), entries));
            request.interceptor(body).interceptor(reply.clone()).send().map_err(from_sdk)
        });
        sent.await?;
        reply.read(|body| bodies::outcomes(body, entries.len()))
    }

    async fn shard_iterator(&self, shard: &str, from: &StartingPoint) -> Result<String> {
        let from = shapes::starting_position(from);
        let reply = self.0.attempt(|clients| {
            clients
                .kinesis
                .get_shard_iterator()
                .set_stream_name(self.name())
                .set_stream_arn(self.arn())
                .shard_id(shard)
                .shard_iterator_type(from.r#type)
                .set_starting_sequence_number(from.sequence_number)
                .set_timestamp(from.timestamp)
                .send()
                .map_err(from_sdk)
        });
        required(reply.await?.shard_iterator, "shard iterator")
    }

    async fn get_records(&self, iterator: &str, limit: usize) -> Result<Page> {
        let reply = RawReply::instead_of(|| {
            GetRecordsOutput::builder().set_records(Some(Vec::new())).build()
        });
        let sent = self.0.attempt(|clients| {
            let request = clients.kinesis.get_records().set_stream_arn(self.arn());
            let request = request.shard_iterator(iterator);
            let request = request.limit(limit.try_into().unwrap_or(i32::MAX));
            request.customize().interceptor(reply.clone()).send().map_err(from_sdk)
        });
        sent.await?;
        reply.read(bodies::page)
    }

    async fn fan_out_consumer(&self, stream_arn: &str, name: &str) -> Result<FanOutConsumer> {
        fan_out::find_or_register(&self.0, stream_arn, name).await
    }

    async fn subscribe(
        &self,
        consumer_arn: &str,
        shard: &str,
        from: &StartingPoint,
    ) -> Result<BoxStream<'static, Result<Page>>> {
        fan_out::subscribe(&self.0, consumer_arn, shard, from).await
    }
}
