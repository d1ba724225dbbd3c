//! The Java KCL's side of a table: its items, and its writes.

use std::time::Duration;

use telekinesis_core::lease::item::{self, number, string};
use telekinesis_core::lease::{Checkpoint, Lease};
use telekinesis_core::lease_store::{Item, KEY, Update};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::fleet::{Fleet, STREAM, TABLE};

pub const JAVA: &str = "java-worker";
const RENEWAL: Duration = Duration::from_millis(3308);

pub fn shard(index: usize) -> String {
    format!("shardId-{index:012}")
}

pub fn strings(attributes: &[(&str, &str)]) -> Item {
    attributes.iter().map(|(name, value)| (name.to_string(), string(value))).collect()
}

impl Fleet {
    /// As KCL 1.x writes it, which is the least that any version does. Its owner is `JAVA`.
    pub fn java_lease(&self, index: usize, at: &Checkpoint) -> Item {
        let listed = self.backend().shards(STREAM).unwrap().into_iter().nth(index);
        let parents = listed.and_then(|shard| item::shard_ids(&shard.parents));
        let attributes = [(item::COUNTER, number(7)), (item::OWNER_SWITCHES, number(0))]
            .into_iter()
            .chain(item::checkpoint(at))
            .chain(parents.map(|parents| ("parentShardId", parents)));
        let mut lease = strings(&[(KEY, &shard(index)), (item::OWNER, JAVA)]);
        lease.extend(attributes.map(|(name, value)| (name.to_owned(), value)));
        lease
    }

    /// Stores the item. The records up to its checkpoint are then owed no more.
    pub fn inherit(&self, item: Item) {
        if let Some(lease) = item::decode(&item).unwrap() {
            self.forgive(|shard, at| shard == &*lease.shard && at <= lease.checkpoint);
            self.ledger().created(lease);
        }
        self.backend().put_item(TABLE, item).unwrap();
    }

    pub fn forgive(&self, is_done: impl Fn(&str, Checkpoint) -> bool) {
        for record in &mut self.ledger().records {
            record.is_owed &= !is_done(&record.shard, Checkpoint::After(record.position.clone()));
        }
    }

    /// At the middle one of the shard's records.
    pub fn halfway(&self, shard: &str) -> Checkpoint {
        let ledger = self.ledger();
        let records: Vec<_> = ledger.records.iter().filter(|it| &*it.shard == shard).collect();
        Checkpoint::After(records[records.len() / 2].position.clone())
    }

    /// Each record that is owed arrives once, and no other does. A failure's output names the case.
    pub async fn resumes_exactly(&self, case: &str) {
        println!("{case}");
        self.catches_up().await;
        for (serial, record) in self.ledger().records.iter().enumerate() {
            assert_eq!(record.deliveries, usize::from(record.is_owed), "record {serial}");
        }
    }

    pub fn java_leases(&self) -> Vec<Lease> {
        self.leases().into_iter().filter(|lease| lease.owner.as_deref() == Some(JAVA)).collect()
    }

    /// Renews the leases that name `JAVA`, until it is dropped.
    pub fn run_java_worker(&self) -> AbortOnDropHandle<()> {
        let store = self.backend().lease_store(TABLE);
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                for stored in store.scan().await.unwrap() {
                    let lease = item::decode(&stored).unwrap().unwrap();
                    if lease.owner.as_deref() == Some(JAVA) {
                        store.update(&lease.shard, &take(&lease)).await.unwrap();
                    }
                }
                sleep(RENEWAL).await;
            }
        }))
    }
}

/// Java takes and renews on the counter alone, and leaves our attributes where they are.
pub fn take(lease: &Lease) -> Update {
    Update {
        expect: vec![(item::COUNTER, Some(number(lease.counter)))],
        set: vec![(item::COUNTER, number(lease.counter + 1)), (item::OWNER, string(JAVA))],
        remove: Vec::new(),
    }
}
