//! Kinesis and DynamoDB in this process, for simulations and for users' tests.
//!
//! It spawns no task and draws no random number, so the same calls at the same times get the same
//! answers. The controls on [`Backend`] take effect at once, whatever the faults switched on.

mod bucket;
mod fan_out;
mod position;
mod service;
mod shard_log;
mod stream;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::clock::Clock;
use crate::error::{Result, code};
use crate::lease_store::Item;
use crate::{LeaseStore, Record, ServiceError, Shard, ShardId, StreamService};
use stream::Stream;
use tables::Table;

/// One account's streams and tables. Clones share them.
#[derive(Clone, Default)]
pub struct Backend {
    clock: Clock,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    streams: BTreeMap<String, Stream>,
    streams_created: u64,
    tables: BTreeMap<String, Table>,
    outage: bool,
}

impl Backend {
    pub fn new(clock: Clock) -> Self {
        Self { clock, state: Arc::default() }
    }

    /// The stream of this name or ARN, which need not exist yet.
    pub fn stream_service(&self, stream: &str) -> Arc<dyn StreamService> {
        Arc::new(service::Service { backend: self.clone(), stream: stream.into() })
    }

    pub fn lease_store(&self, table: &str) -> Arc<dyn LeaseStore> {
        Arc::new(tables::Store { backend: self.clone(), table: table.into() })
    }

    /// The shards divide the hash space evenly.
    pub fn create_stream(&self, name: &str, shards: usize) -> Result<()> {
        let mut state = self.state.lock();
        if state.streams.contains_key(name) {
            return Err(refusal(code::RESOURCE_IN_USE, format!("Stream {name} already exists.")));
        }
        state.streams_created += 1;
        let stream = Stream::new(name, state.streams_created, shards, self.clock.now())?;
        state.streams.insert(name.into(), stream);
        Ok(())
    }

    pub fn delete_stream(&self, stream: &str) -> Result<()> {
        let deleted = self.state.lock().streams.remove(name_in(stream));
        deleted.map(drop).ok_or_else(|| no_stream(stream))
    }

    /// Closes the shard, and returns the children that take the halves of its range.
    pub fn split_shard(&self, stream: &str, shard: &str) -> Result<[ShardId; 2]> {
        self.state.lock().stream(stream)?.split(shard, self.clock.now())
    }

    /// Closes two adjacent shards, and returns their child.
    pub fn merge_shards(&self, stream: &str, shard: &str, adjacent: &str) -> Result<ShardId> {
        self.state.lock().stream(stream)?.merge(shard, adjacent, self.clock.now())
    }

    /// Every retained shard, open or closed, oldest first.
    pub fn shards(&self, stream: &str) -> Result<Vec<Shard>> {
        self.control(stream, |stream| stream.shards())
    }

    /// Every retained record, in the order written. Aggregates are still packed.
    pub fn records(&self, stream: &str) -> Result<Vec<(ShardId, Record)>> {
        self.control(stream, |stream| stream.records())
    }

    /// 1 MiB unless set.
    pub fn set_max_record_bytes(&self, stream: &str, bytes: usize) -> Result<()> {
        self.control(stream, |stream| stream.max_record_bytes = bytes)
    }

    /// With `AUTO` distribution the open shards take records in turn, whatever their keys.
    pub fn set_auto_distribution(&self, stream: &str, on: bool) -> Result<()> {
        self.control(stream, |stream| stream.placed_by_key = !on)
    }

    /// 24 hours unless set.
    pub fn set_retention(&self, stream: &str, retention: Duration) -> Result<()> {
        self.control(stream, |stream| stream.retention = retention)
    }

    /// Drops the records, and the closed shards, that have reached the retention period.
    /// Nothing expires otherwise.
    pub fn expire(&self, stream: &str) -> Result<()> {
        self.control(stream, |stream| stream.expire(self.clock.now()))
    }

    /// Drops every record and closed shard, whatever its age.
    pub fn expire_all(&self, stream: &str) -> Result<()> {
        self.control(stream, |stream| stream.expire(self.clock.now() + stream.retention))
    }

    /// Holds each shard to 1,000 records and 1 MiB a second.
    pub fn enforce_write_limits(&self, stream: &str, on: bool) -> Result<()> {
        self.control(stream, |stream| stream.limits_writes = on)
    }

    /// Holds the polling of each shard to five calls and 2 MiB a second.
    pub fn enforce_read_limits(&self, stream: &str, on: bool) -> Result<()> {
        self.control(stream, |stream| stream.limits_reads = on)
    }

    /// While on, every put and every poll exceeds the stream's throughput.
    pub fn throttle(&self, stream: &str, on: bool) -> Result<()> {
        self.control(stream, |stream| stream.throttled = on)
    }

    /// While on, every request to either service gets HTTP 503.
    pub fn outage(&self, on: bool) {
        self.state.lock().outage = on;
    }

    /// Removes an enhanced fan-out consumer, which breaks its subscriptions.
    pub fn deregister_consumer(&self, stream: &str, name: &str) -> Result<()> {
        self.control(stream, |stream| drop(stream.consumers.remove(name)))
    }

    /// In the order of their keys. A missing table has none.
    pub fn items(&self, table: &str) -> Vec<Item> {
        self.state.lock().tables.get(table).into_iter().flat_map(Table::values).cloned().collect()
    }

    /// Stores the item under its `leaseKey` or, in a coordinator table, its `key`. A missing table
    /// is created.
    pub fn put_item(&self, table: &str, item: Item) -> Result<()> {
        let key = tables::key_of(&item, crate::lease_store::KEY)
            .or_else(|_| tables::key_of(&item, "key"))?;
        self.state.lock().tables.entry(table.into()).or_default().insert(key, item);
        Ok(())
    }

    fn control<T>(&self, stream: &str, act: impl FnOnce(&mut Stream) -> T) -> Result<T> {
        self.state.lock().stream(stream).map(act)
    }

    /// The state, for a client's request.
    fn serve(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if state.outage {
            let error = ServiceError::new("ServiceUnavailable", "The service is having an outage.");
            return Err(ServiceError { status: Some(503), ..error });
        }
        Ok(state)
    }
}

impl State {
    fn stream(&mut self, stream: &str) -> Result<&mut Stream> {
        self.streams.get_mut(name_in(stream)).ok_or_else(|| no_stream(stream))
    }
}

fn name_in(name_or_arn: &str) -> &str {
    name_or_arn.split_once(":stream/").map_or(name_or_arn, |(_, name)| name)
}

fn no_stream(stream: &str) -> ServiceError {
    refusal(code::RESOURCE_NOT_FOUND, format!("Stream {} not found.", name_in(stream)))
}

fn refusal(code: &str, message: impl Into<String>) -> ServiceError {
    ServiceError { status: Some(400), ..ServiceError::new(code, message) }
}
