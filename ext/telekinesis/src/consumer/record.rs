//! `Consumer::Record`, whose fields become Ruby objects only when they are asked for.

use std::cell::{Cell, OnceCell};
use std::time::UNIX_EPOCH;

use magnus::value::Lazy;
use magnus::{Class, Error, Module, RArray, RClass, RModule, RString, Ruby, Time, method};
use telekinesis_core::ShardId;
use telekinesis_core::consumer::Batch;

use crate::convert::define_wrapped;
use crate::unchecked::{self, Bookmark};

static RECORD: Lazy<RClass> = Lazy::new(|ruby| {
    let consumer = ruby.define_module("Telekinesis").and_then(|it| it.define_module("Consumer"));
    consumer.and_then(|it| it.define_class("Record", ruby.class_object())).expect("it is ours")
});

/// A batch on its way to a processor. Its records are made only then: objects that wait through a
/// few collections grow old, and would hold their memory until a major one.
#[magnus::wrap(class = "Telekinesis::Native::Batch", free_immediately)]
pub struct Unopened(ShardId, Cell<Batch>);

/// A batch that lives until the last of its records is collected.
#[magnus::wrap(class = "Telekinesis::Native::Page", free_immediately)]
pub struct Page {
    shard: ShardId,
    batch: Batch,
    bytes: isize,
    pub bookmarks: OnceCell<Box<[Bookmark]>>,
}

pub struct Record<'a> {
    shard: &'a str,
    fields: &'a telekinesis_core::Record,
}

impl Unopened {
    pub fn new(shard: &ShardId, batch: Batch) -> Self {
        Self(shard.clone(), Cell::new(batch))
    }

    /// Gives them up, so a second call finds none.
    pub fn records(ruby: &Ruby, Self(shard, batch): &Self) -> Result<RArray, Error> {
        let batch = batch.take();
        // Ruby cannot see these bytes, and would otherwise feel no need to collect them.
        let bytes = (batch.weight() + batch.records().len() * size_of::<Bookmark>()) as isize;
        ruby.gc_adjust_memory_usage(bytes);
        let page = Page { shard: shard.clone(), batch, bytes, bookmarks: OnceCell::new() };
        unchecked::records_of(ruby, page, ruby.get_inner(&RECORD))
    }
}

impl Page {
    pub fn len(&self) -> usize {
        self.batch.records().len()
    }

    #[inline]
    pub fn record(&self, index: usize) -> Record<'_> {
        Record { shard: &self.shard, fields: &self.batch.records()[index] }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if let Ok(ruby) = Ruby::get() {
            ruby.gc_adjust_memory_usage(-self.bytes);
        }
    }
}

impl Record<'_> {
    fn data(ruby: &Ruby, this: Self) -> RString {
        ruby.str_from_slice(&this.fields.data)
    }

    fn text(ruby: &Ruby, this: Self) -> RString {
        ruby.enc_str_new(&this.fields.data, ruby.utf8_encoding())
    }

    fn partition_key(ruby: &Ruby, this: Self) -> Option<RString> {
        this.fields.partition_key.as_ref().map(|key| ruby.str_new(key))
    }

    fn explicit_hash_key(ruby: &Ruby, this: Self) -> Option<RString> {
        this.fields.explicit_hash_key.as_ref().map(|key| ruby.str_new(key))
    }

    fn sequence_number(ruby: &Ruby, this: Self) -> RString {
        ruby.str_new(this.fields.sequence_number.as_str())
    }

    fn sub_sequence_number(self) -> u64 {
        self.fields.sub_sequence_number()
    }

    fn approximate_arrival_timestamp(ruby: &Ruby, this: Self) -> Result<Time, Error> {
        let since = this.fields.arrival.duration_since(UNIX_EPOCH).unwrap_or_default();
        ruby.time_nano_new(since.as_secs() as i64, since.subsec_nanos().into())
    }

    fn aggregated(self) -> bool {
        self.fields.member_index.is_some()
    }

    fn shard_id(ruby: &Ruby, this: Self) -> RString {
        ruby.str_new(this.shard)
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    define_wrapped::<Page>(ruby, native, "Page")?;
    let batch = define_wrapped::<Unopened>(ruby, native, "Batch")?;
    batch.define_method("records", method!(Unopened::records, 0))?;

    let class = ruby.get_inner(&RECORD);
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
    class.define_method("aggregated?", method!(Record::aggregated, 0))?;
    class.define_method("shard_id", method!(Record::shard_id, 0))
}
