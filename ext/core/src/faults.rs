//! A wrapper that makes a stream service or a lease store misbehave on request.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;

use crate::error::Result;
use crate::lease_store::{Billing, Expectation, Item, Update};
use crate::stream_service::{FanOutConsumer, Page, Placement, StartingPoint, StreamSummary};
use crate::{Entry, LeaseStore, ServiceError, Shard, ShardId, StreamService};

/// The call about to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Describe,
    ListShards,
    PutRecord,
    PutRecords,
    ShardIterator,
    GetRecords,
    FanOutConsumer,
    Subscribe,
    /// Not a request: the wait for a subscription's next page. An error ends the subscription.
    SubscriptionPage,

    CreateTable,
    DeleteTable,
    Scan,
    Get,
    Create,
    Update,
    Delete,
    GetCoordinatorItem,
}

/// What happens to one call. By default, nothing unusual.
#[derive(Clone, Debug, Default)]
pub struct Fault {
    /// The request's time on its way to the service.
    pub before: Duration,
    /// The reply's time on its way back.
    pub after: Duration,
    pub effect: Effect,
}

/// An effect that does not suit the operation does nothing.
#[derive(Clone, Debug, Default)]
pub enum Effect {
    #[default]
    None,
    /// The call is not applied.
    Fail(ServiceError),
    /// The call is applied, but the caller gets this error.
    LoseReply(ServiceError),
    /// Each entry of a put is refused with probability `share`, as `seed` decides.
    FailEntries { share: f64, error: ServiceError, seed: u64 },
    /// A scan or a listing repeats the answer to the last one, if there was one.
    Stale,
}

impl From<Effect> for Fault {
    fn from(effect: Effect) -> Self {
        Self { effect, ..Self::default() }
    }
}

/// Asks its plan, once for each call and as the call begins, what should go wrong.
pub struct Faulty<T: ?Sized> {
    inner: Arc<T>,
    plan: Arc<dyn Fn(Operation) -> Fault + Send + Sync>,
    remembers: bool,
    last_listing: Mutex<Option<Vec<Shard>>>,
    last_scan: Mutex<Option<Vec<Item>>>,
}

impl<T: ?Sized> Faulty<T> {
    pub fn new(inner: Arc<T>, plan: impl Fn(Operation) -> Fault + Send + Sync + 'static) -> Self {
        let (last_listing, last_scan) = Default::default();
        Self { inner, plan: Arc::new(plan), remembers: true, last_listing, last_scan }
    }

    /// Keeps no copy of scans and listings, which a large fleet cannot afford.
    pub fn never_stale(self) -> Self {
        Self { remembers: false, ..self }
    }

    async fn call<R>(
        &self,
        operation: Operation,
        call: impl Future<Output = Result<R>>,
    ) -> Result<R> {
        (self.plan)(operation).around(call).await
    }

    async fn list<R: Clone>(
        &self,
        operation: Operation,
        last: &Mutex<Option<R>>,
        call: impl Future<Output = Result<R>>,
    ) -> Result<R> {
        let fault = (self.plan)(operation);
        let stale = matches!(fault.effect, Effect::Stale).then(|| last.lock().clone()).flatten();
        let answer = async {
            match stale {
                Some(stale) => Ok(stale),
                None => {
                    call.await.inspect(|fresh| *last.lock() = self.remembers.then(|| fresh.clone()))
                }
            }
        };
        fault.around(answer).await
    }
}

impl Fault {
    async fn around<R>(&self, call: impl Future<Output = Result<R>>) -> Result<R> {
        delay(self.before).await;
        let reply = match &self.effect {
            Effect::Fail(error) => Err(error.clone()),
            Effect::LoseReply(error) => {
                call.await.ok();
                Err(error.clone())
            }
            _ => call.await,
        };
        delay(self.after).await;
        reply
    }

    /// For each entry in turn, the error that refuses it, if any.
    fn refusals(&self, entries: usize) -> Vec<Option<&ServiceError>> {
        let Effect::FailEntries { share, error, seed } = &self.effect else {
            return vec![None; entries];
        };
        let mut random = fastrand::Rng::with_seed(*seed);
        (0..entries).map(|_| (random.f64() < *share).then_some(error)).collect()
    }
}

async fn delay(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

#[async_trait]
impl<T: StreamService + ?Sized> StreamService for Faulty<T> {
    fn stream(&self) -> &str {
        self.inner.stream()
    }

    async fn describe(&self) -> Result<StreamSummary> {
        self.call(Operation::Describe, self.inner.describe()).await
    }

    async fn list_shards(&self) -> Result<Vec<Shard>> {
        self.list(Operation::ListShards, &self.last_listing, self.inner.list_shards()).await
    }

    async fn put_record(&self, entry: &Entry) -> Result<Placement> {
        let fault = (self.plan)(Operation::PutRecord);
        let put = async {
            match fault.refusals(1)[0] {
                Some(error) => Err(error.clone()),
                None => self.inner.put_record(entry).await,
            }
        };
        fault.around(put).await
    }

    async fn put_records(&self, entries: &[Entry]) -> Result<Vec<Result<ShardId>>> {
        let fault = (self.plan)(Operation::PutRecords);
        let refusals = fault.refusals(entries.len());
        if refusals.iter().all(Option::is_none) {
            return fault.around(self.inner.put_records(entries)).await;
        }
        let put = async {
            let spared = entries.iter().zip(&refusals).filter(|(_, refusal)| refusal.is_none());
            let spared: Vec<_> = spared.map(|(entry, _)| entry.clone()).collect();
            let outcomes = if spared.is_empty() {
                Vec::new()
            } else {
                self.inner.put_records(&spared).await?
            };
            let mut outcomes = outcomes.into_iter();
            let refused = refusals.iter().map(|refusal| refusal.cloned().map(Err));
            Ok(refused.filter_map(|refused| refused.or_else(|| outcomes.next())).collect())
        };
        fault.around(put).await
    }

    async fn shard_iterator(&self, shard: &str, from: &StartingPoint) -> Result<String> {
        self.call(Operation::ShardIterator, self.inner.shard_iterator(shard, from)).await
    }

    async fn get_records(&self, iterator: &str, limit: usize) -> Result<Page> {
        self.call(Operation::GetRecords, self.inner.get_records(iterator, limit)).await
    }

    async fn fan_out_consumer(&self, stream_arn: &str, name: &str) -> Result<FanOutConsumer> {
        self.call(Operation::FanOutConsumer, self.inner.fan_out_consumer(stream_arn, name)).await
    }

    async fn subscribe(
        &self,
        consumer_arn: &str,
        shard: &str,
        from: &StartingPoint,
    ) -> Result<BoxStream<'static, Result<Page>>> {
        let pages = self
            .call(Operation::Subscribe, self.inner.subscribe(consumer_arn, shard, from))
            .await?;
        let faulty = stream::try_unfold((pages, self.plan.clone()), |(mut pages, plan)| async {
            let next = async { pages.next().await.transpose() };
            let page = plan(Operation::SubscriptionPage).around(next).await?;
            Ok(page.map(|page| (page, (pages, plan))))
        });
        Ok(faulty.boxed())
    }
}

#[async_trait]
impl<T: LeaseStore + ?Sized> LeaseStore for Faulty<T> {
    fn table(&self) -> &str {
        self.inner.table()
    }

    async fn create_table(&self, billing: Billing) -> Result<()> {
        self.call(Operation::CreateTable, self.inner.create_table(billing)).await
    }

    async fn delete_table(&self) -> Result<()> {
        self.call(Operation::DeleteTable, self.inner.delete_table()).await
    }

    async fn scan(&self) -> Result<Vec<Item>> {
        self.list(Operation::Scan, &self.last_scan, self.inner.scan()).await
    }

    async fn get(&self, key: &str) -> Result<Option<Item>> {
        self.call(Operation::Get, self.inner.get(key)).await
    }

    async fn create(&self, item: Item) -> Result<bool> {
        self.call(Operation::Create, self.inner.create(item)).await
    }

    async fn update(&self, key: &str, update: &Update) -> Result<Option<Item>> {
        self.call(Operation::Update, self.inner.update(key, update)).await
    }

    async fn delete(&self, key: &str, expect: &[Expectation]) -> Result<bool> {
        self.call(Operation::Delete, self.inner.delete(key, expect)).await
    }

    async fn get_coordinator_item(&self, table: &str, key: &str) -> Result<Option<Item>> {
        self.call(Operation::GetCoordinatorItem, self.inner.get_coordinator_item(table, key)).await
    }
}
