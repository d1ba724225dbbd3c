//! One worker's line to the lease table, which shows the ledger every write that passes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use telekinesis_core::error::{Result, code};
use telekinesis_core::lease::{Checkpoint, item};
use telekinesis_core::lease_store::{Billing, Expectation, Item, KEY, Update};
use telekinesis_core::{LeaseStore, ServiceError};
use tokio::time::sleep;

use crate::fleet::{STREAM, World};

/// A rule broken on purpose, to show that the invariants notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// Writes pass whatever their conditions.
    Fencing,
    /// Scans show every closed shard as finished.
    ParentRule,
}

#[derive(Clone)]
pub struct Wire {
    pub world: Arc<World>,
    pub store: Arc<dyn LeaseStore>,
    pub worker: String,
    pub failover: Duration,
    /// For each write, how long it goes astray before it lands, as a paused process's would.
    pub detour: Arc<Mutex<dyn FnMut() -> Option<Duration> + Send>>,
}

impl Wire {
    fn count(&self, request: &'static str) {
        *self.world.ledger.lock().requests.entry(request).or_default() += 1;
    }

    async fn send<T: Send + 'static>(
        &self,
        write: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.count("write");
        let Some(detour) = self.detour.lock()() else { return write.await };
        tokio::spawn(async move {
            sleep(detour).await;
            write.await
        });
        Err(ServiceError::new(code::TIMEOUT, "No reply."))
    }

    async fn witness_create(self, item: Item) -> Result<bool> {
        let lease = item::decode(&item).unwrap().unwrap();
        let created = self.store.create(item).await?;
        if created {
            self.world.ledger.lock().created(lease);
        }
        Ok(created)
    }

    async fn witness_update(self, key: String, mut update: Update) -> Result<Option<Item>> {
        if self.world.sabotage == Some(Sabotage::Fencing) {
            update.expect.clear();
        }
        let after = self.store.update(&key, &update).await?;
        if let Some(lease) = after.as_ref().and_then(|item| item::decode(item).unwrap()) {
            self.world.note(|| format!("{} wrote {key} {}", self.worker, lease.counter));
            self.world.ledger.lock().updated(&self.worker, lease, self.failover);
        }
        Ok(after)
    }
}

#[async_trait]
impl LeaseStore for Wire {
    fn table(&self) -> &str {
        self.store.table()
    }

    async fn create_table(&self, billing: Billing) -> Result<()> {
        self.count("create_table");
        self.store.create_table(billing).await
    }

    async fn delete_table(&self) -> Result<()> {
        self.store.delete_table().await
    }

    async fn scan(&self) -> Result<Vec<Item>> {
        self.count("scan");
        let mut items = self.store.scan().await?;
        self.world.ledger.lock().scanned_items += items.len();
        if self.world.sabotage == Some(Sabotage::ParentRule) {
            let shards = self.world.backend.shards(STREAM)?;
            for lease in &mut items {
                let id = item::text(lease, KEY).unwrap().to_owned();
                if shards.iter().any(|shard| *shard.id == id && !shard.open) {
                    lease.insert(
                        item::CHECKPOINT.into(),
                        item::string(Checkpoint::ShardEnd.as_str()),
                    );
                }
            }
        }
        Ok(items)
    }

    async fn get(&self, key: &str) -> Result<Option<Item>> {
        self.count("get");
        self.store.get(key).await
    }

    async fn create(&self, item: Item) -> Result<bool> {
        self.send(self.clone().witness_create(item)).await
    }

    async fn update(&self, key: &str, update: &Update) -> Result<Option<Item>> {
        self.send(self.clone().witness_update(key.into(), update.clone())).await
    }

    async fn delete(&self, key: &str, expect: &[Expectation]) -> Result<bool> {
        let (store, key, expect) = (self.store.clone(), key.to_owned(), expect.to_vec());
        self.send(async move { store.delete(&key, &expect).await }).await
    }

    async fn get_coordinator_item(&self, table: &str, key: &str) -> Result<Option<Item>> {
        self.count("get");
        self.store.get_coordinator_item(table, key).await
    }
}
