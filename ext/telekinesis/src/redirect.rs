//! `Testing.backend=`, which turns every client to one in-memory backend.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use telekinesis_core::error::Result;
use telekinesis_core::memory::Backend;
use telekinesis_core::stream_service::{
    FanOutConsumer, Page, Placement, StartingPoint, StreamSummary,
};
use telekinesis_core::{Entry, Shard, ShardId, StreamService};

static TARGET: Mutex<Option<Backend>> = Mutex::new(None);
/// Keeps production away from the lock, which a forked child could inherit in the locked state.
static REDIRECTING: AtomicBool = AtomicBool::new(false);

pub fn set_target(backend: Option<Backend>) {
    let mut target = TARGET.lock();
    REDIRECTING.store(backend.is_some(), Ordering::Release);
    *target = backend;
}

pub fn target() -> Option<Backend> {
    REDIRECTING.load(Ordering::Acquire).then(|| TARGET.lock().clone()).flatten()
}

/// Chooses at each call, since a producer made at boot outlives the backend of any one test.
pub struct Redirected(pub Arc<dyn StreamService>);

impl Redirected {
    fn service(&self) -> Arc<dyn StreamService> {
        target().map_or_else(|| self.0.clone(), |backend| backend.stream_service(self.stream()))
    }
}

#[async_trait]
impl StreamService for Redirected {
    fn stream(&self) -> &str {
        self.0.stream()
    }

    async fn describe(&self) -> Result<StreamSummary> {
        self.service().describe().await
    }

    async fn list_shards(&self) -> Result<Vec<Shard>> {
        self.service().list_shards().await
    }

    async fn put_record(&self, entry: &Entry) -> Result<Placement> {
        self.service().put_record(entry).await
    }

    async fn put_records(&self, entries: &[Entry]) -> Result<Vec<Result<ShardId>>> {
        self.service().put_records(entries).await
    }

    async fn shard_iterator(&self, shard: &str, from: &StartingPoint) -> Result<String> {
        self.service().shard_iterator(shard, from).await
    }

    async fn get_records(&self, iterator: &str, limit: usize) -> Result<Page> {
        self.service().get_records(iterator, limit).await
    }

    async fn fan_out_consumer(&self, stream_arn: &str, name: &str) -> Result<FanOutConsumer> {
        self.service().fan_out_consumer(stream_arn, name).await
    }

    async fn subscribe(
        &self,
        consumer_arn: &str,
        shard: &str,
        from: &StartingPoint,
    ) -> Result<BoxStream<'static, Result<Page>>> {
        self.service().subscribe(consumer_arn, shard, from).await
    }
}
