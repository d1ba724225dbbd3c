//! `Consumer::Record`, whose fields become Ruby objects only when they are asked for.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use magnus::{Class, Error, Module, RArray, RModule, RString, Ruby, Time, method};
use telekinesis_core::ShardId;
use telekinesis_core::consumer::Batch;

use crate::convert::define_wrapped;

#[magnus::wrap(class = "Telekinesis::Consumer::Record", free_immediately)]
struct Record {
    batch: Arc<SharedBatch>,
    index: usize,
}

/// Lives until the last of its records is collected.
struct SharedBatch {
    shard: ShardId,
    batch: Batch,
    bytes: isize,
}

impl Drop for SharedBatch {
    fn drop(&mut self) {
        if let Ok(ruby) = Ruby::get() {
            ruby.gc_adjust_memory_usage(-self.bytes);
        }
    }
}

pub fn wrap_all(ruby: &Ruby, shard: &ShardId, batch: Batch) -> RArray {
    let count = batch.records().len();
    // Ruby cannot see these bytes, and would otherwise feel no need to collect large records.
    let bytes = batch.records().iter().map(|record| record.data.len() as isize).sum();
    ruby.gc_adjust_memory_usage(bytes);
    let batch = Arc::new(SharedBatch { shard: shard.clone(), batch, bytes });
    ruby.ary_from_iter((0..count).map(|index| Record { batch: batch.clone(), index }))
}

impl Record {
    fn fields(&self) -> &telekinesis_core::Record {
        &self.batch.batch.records()[self.index]
    }

    fn data(ruby: &Ruby, this: &Self) -> RString {
        ruby.str_from_slice(&this.fields().data)
    }

    fn text(ruby: &Ruby, this: &Self) -> RString {
        ruby.enc_str_new(&this.fields().data, ruby.utf8_encoding())
    }

    fn partition_key(ruby: &Ruby, this: &Self) -> Option<RString> {
        this.fields().partition_key.as_ref().map(|key| ruby.str_new(key))
    }

    fn explicit_hash_key(ruby: &Ruby, this: &Self) -> Option<RString> {
        this.fields().explicit_hash_key.as_ref().map(|key| ruby.str_new(key))
    }

    fn sequence_number(ruby: &Ruby, this: &Self) -> RString {
        ruby.str_new(this.fields().sequence_number.as_str())
    }

    fn sub_sequence_number(&self) -> u64 {
        self.fields().sub_sequence_number()
    }

    fn approximate_arrival_timestamp(ruby: &Ruby, this: &Self) -> Result<Time, Error> {
        let since = this.fields().arrival.duration_since(UNIX_EPOCH).unwrap_or_default();
        ruby.time_nano_new(since.as_secs() as i64, since.subsec_nanos().into())
    }

    fn is_aggregated(&self) -> bool {
        self.fields().member_index.is_some()
    }

    fn shard_id(ruby: &Ruby, this: &Self) -> RString {
        ruby.str_new(&this.batch.shard)
    }
}

pub fn define(ruby: &Ruby, consumer: RModule) -> Result<(), Error> {
    let class = define_wrapped::<Record>(ruby, consumer, "Record")?;
    class.undef_default_alloc_func();
    class.define_method("data", method!(Record::data, 0))?;
    class.define_method("text", method!(Record::text, 0))?;
    class.define_method("partition_key", method!(Record::partition_key, 0))?;
    class.define_method("explicit_hash_key", method!(Record::explicit_hash_key, 0))?;
    class.define_method("sequence_number", method!(Record::sequence_number, 0))?;
    class.define_method("sub_sequence_number", method!(Record::sub_sequence_number, 0))?;
    class.define_method(
        "approximate_arrival_timestamp",
        method!(Record::approximate_arrival_timestamp, 0),
    )?;
    class.define_method("aggregated?", method!(Record::is_aggregated, 0))?;
    class.define_method("shard_id", method!(Record::shard_id, 0))
}
