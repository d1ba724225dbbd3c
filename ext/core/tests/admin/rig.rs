//! A stream with a history, and an application that notes what it reads.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use telekinesis_core::Entry;
use telekinesis_core::clock::{Clock, epoch_millis, from_epoch_millis};
use telekinesis_core::consumer::admin::Admin;
use telekinesis_core::consumer::{
    Assignment, Batch, Environment, Error, InitialPosition, Outcome, Processor, Processors,
    Settings, ShutdownReason, Worker,
};
use telekinesis_core::events::Events;
use telekinesis_core::faults::{Fault, Faulty, Operation};
use telekinesis_core::lease_store::Item;
use telekinesis_core::memory::Backend;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

pub const STREAM: &str = "events";
pub const TABLE: &str = "app";
pub const ERA: Duration = Duration::from_secs(600);
pub const RECORDS_AN_ERA: usize = 24;

pub struct Rig {
    pub backend: Backend,
    clock: Clock,
    /// When each era began. Each of its records holds its number.
    pub eras: Vec<u64>,
}

#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<u8>>>);

impl Processors for Notes {
    fn create(&self, _: Assignment) -> Box<dyn Processor> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Processor for Notes {
    async fn init(&mut self) -> Outcome {
        Ok(())
    }

    async fn process(&mut self, batch: Batch) -> Outcome {
        self.0.lock().extend(batch.records().iter().map(|record| record.data[0]));
        Ok(())
    }

    async fn shutdown(&mut self, _: ShutdownReason) -> Outcome {
        Ok(())
    }
}

pub fn shard(number: usize) -> String {
    format!("shardId-{number:012}")
}

/// What a reader of just these eras would note.
pub fn all_of(eras: impl Iterator<Item = u8>) -> Vec<u8> {
    eras.flat_map(|era| [era; RECORDS_AN_ERA]).collect()
}

impl Rig {
    pub fn new(shards: usize) -> Self {
        let clock = Clock::starting_at(from_epoch_millis(1_800_000_000_000));
        let backend = Backend::new(clock);
        backend.create_stream(STREAM, shards).unwrap();
        Self { backend, clock, eras: Vec::new() }
    }

    /// Four eras, with a split after the first and a merge after the third. The application has
    /// read the first `read` of them.
    pub async fn with_history(read: usize) -> Self {
        let mut rig = Self::new(2);
        for era in 0..4 {
            match era {
                1 => drop(rig.backend.split_shard(STREAM, &shard(0)).unwrap()),
                3 => drop(rig.backend.merge_shards(STREAM, &shard(3), &shard(1)).unwrap()),
                _ => {}
            }
            rig.write_era().await;
            if era < read {
                rig.read().await.unwrap();
            }
        }
        rig
    }

    pub async fn write_era(&mut self) {
        let data = vec![self.eras.len() as u8];
        self.eras.push(epoch_millis(self.clock.now()));
        for key in 0..RECORDS_AN_ERA {
            self.put(&key.to_string(), data.clone()).await;
        }
        sleep(ERA).await;
    }

    pub async fn put(&self, key: &str, data: Vec<u8>) {
        let entry = Entry { partition_key: key.into(), data: data.into(), explicit_hash_key: None };
        self.backend.stream_service(STREAM).put_record(&entry).await.unwrap();
    }

    /// Runs the application up to the newest record. Returns the eras of what it read, sorted.
    pub async fn read(&self) -> Result<Vec<u8>, Error> {
        let notes = Notes::default();
        self.worker(&notes, true).run().await?;
        let mut eras = notes.0.lock().clone();
        eras.sort_unstable();
        Ok(eras)
    }

    /// Dropping it is a crash.
    pub async fn start_worker(&self) -> AbortOnDropHandle<()> {
        let worker = self.worker(&Notes::default(), false);
        let running = AbortOnDropHandle::new(tokio::spawn(async move { drop(worker.run().await) }));
        sleep(Duration::from_secs(5)).await;
        running
    }

    pub fn admin(&self) -> Admin {
        self.admin_with(|_| Fault::default())
    }

    /// The plan applies to the lease table.
    pub fn admin_with(&self, plan: impl Fn(Operation) -> Fault + Send + Sync + 'static) -> Admin {
        let world = self.world();
        let store = Arc::new(Faulty::new(world.store.clone(), plan));
        Admin::new(Settings::default(), Environment { store, ..world })
    }

    pub fn items(&self) -> Vec<Item> {
        self.backend.items(TABLE)
    }

    pub fn edit_items(&self, edit: impl Fn(&mut Item)) {
        for mut item in self.items() {
            edit(&mut item);
            self.backend.put_item(TABLE, item).unwrap();
        }
    }

    /// Leaves only the attributes that a Java worker writes.
    pub fn make_table_javas(&self) {
        self.edit_items(|item| item.retain(|name, _| !name.starts_with("telekinesis")));
    }

    fn worker(&self, notes: &Notes, drain: bool) -> Worker {
        let settings = Settings {
            worker_id: "alpha".into(),
            initial_position: InitialPosition::TrimHorizon,
            auto_checkpoint: true,
            drain,
            ..Settings::default()
        };
        Worker::new(settings, self.world(), Arc::new(notes.clone()))
    }

    fn world(&self) -> Environment {
        Environment {
            service: self.backend.stream_service(STREAM),
            store: self.backend.lease_store(TABLE),
            events: Events::default(),
            clock: self.clock,
            seed: epoch_millis(self.clock.now()),
        }
    }
}

pub fn is_write(call: Operation) -> bool {
    !matches!(call, Operation::Scan | Operation::Get)
}
