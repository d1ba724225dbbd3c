//! `Native::Backend`: the controls of the in-memory backend, for `Telekinesis::Testing`.

use magnus::{Error, Module, Object, RArray, RModule, Ruby, function, method};
use telekinesis_core::aggregation::unpack;
use telekinesis_core::consumer::Batch;
use telekinesis_core::lease::item;
use telekinesis_core::lease_store::KEY;
use telekinesis_core::{ServiceError, memory};

use crate::consumer::record::Unopened;
use crate::convert::{define_wrapped, error, kinesis_error};
use crate::redirect;

#[derive(Default)]
#[magnus::wrap(class = "Telekinesis::Native::Backend", free_immediately)]
pub struct Backend(pub memory::Backend);

fn refusal(ruby: &Ruby, verb: &str, stream: &str) -> impl Fn(ServiceError) -> Error {
    move |cause| kinesis_error(ruby, &format!("{verb} stream {stream}"), &cause)
}

impl Backend {
    fn create_stream(ruby: &Ruby, this: &Self, stream: String, shards: usize) -> Result<(), Error> {
        this.0.create_stream(&stream, shards).map_err(refusal(ruby, "create", &stream))
    }

    fn delete_stream(ruby: &Ruby, this: &Self, stream: String) -> Result<(), Error> {
        this.0.delete_stream(&stream).map_err(refusal(ruby, "delete", &stream))
    }

    fn open_shards(ruby: &Ruby, this: &Self, stream: String) -> Result<Vec<String>, Error> {
        let mut shards = this.0.shards(&stream).map_err(refusal(ruby, "list", &stream))?;
        shards.sort_by_key(|shard| *shard.hash_range.start());
        Ok(shards.iter().filter(|shard| shard.open).map(|shard| shard.id.to_string()).collect())
    }

    fn split_shard(
        ruby: &Ruby,
        this: &Self,
        stream: String,
        shard: String,
    ) -> Result<Vec<String>, Error> {
        let children =
            this.0.split_shard(&stream, &shard).map_err(refusal(ruby, "reshard", &stream))?;
        Ok(children.iter().map(ToString::to_string).collect())
    }

    fn merge_shards(
        ruby: &Ruby,
        this: &Self,
        stream: String,
        one: String,
        other: String,
    ) -> Result<String, Error> {
        let child = this.0.merge_shards(&stream, &one, &other);
        Ok(child.map_err(refusal(ruby, "reshard", &stream))?.to_string())
    }

    fn records(ruby: &Ruby, this: &Self, stream: String) -> Result<RArray, Error> {
        let all = ruby.ary_new();
        for (shard, stored) in this.0.records(&stream).map_err(refusal(ruby, "read", &stream))? {
            let mut members = Vec::with_capacity(1);
            unpack(stored, &mut members);
            let batch = Unopened::new(&shard, Batch::new(members, 0, false));
            all.concat(Unopened::records(ruby, &batch)?)?;
        }
        Ok(all)
    }

    fn throttle(ruby: &Ruby, this: &Self, stream: String, on: bool) -> Result<(), Error> {
        this.0.throttle(&stream, on).map_err(refusal(ruby, "throttle", &stream))
    }

    fn expire(ruby: &Ruby, this: &Self, stream: String) -> Result<(), Error> {
        this.0.expire_all(&stream).map_err(refusal(ruby, "expire", &stream))
    }

    fn outage(&self, on: bool) {
        self.0.outage(on);
    }

    fn checkpoints(&self, table: String) -> Vec<(String, String)> {
        let leases =
            self.0.items(&table).into_iter().filter_map(|item| item::decode(&item).ok()?);
        leases.map(|lease| (lease.shard.to_string(), lease.checkpoint.to_string())).collect()
    }

    /// Leaves the lease free, so that a worker can take it again at once.
    fn lose_lease(ruby: &Ruby, this: &Self, table: String, shard: String) -> Result<(), Error> {
        let mut items = this.0.items(&table).into_iter();
        let mut lease = items
            .find(|lease| item::text(lease, KEY) == Some(&shard))
            .ok_or_else(|| error(ruby, format!("table {table} has no lease for {shard}")))?;
        lease.retain(|name, _| ![item::OWNER, item::SESSION].contains(&name.as_str()));
        this.0.put_item(&table, lease).map_err(|cause| error(ruby, cause.to_string()))
    }

    fn redirect_to(backend: Option<&Self>) {
        redirect::set_target(backend.map(|backend| backend.0.clone()));
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_wrapped::<Backend>(ruby, native, "Backend")?;
    class.define_singleton_method("new", function!(Backend::default, 0))?;
    class.define_singleton_method("redirect_to", function!(Backend::redirect_to, 1))?;
    class.define_method("create_stream", method!(Backend::create_stream, 2))?;
    class.define_method("delete_stream", method!(Backend::delete_stream, 1))?;
    class.define_method("open_shards", method!(Backend::open_shards, 1))?;
    class.define_method("split_shard", method!(Backend::split_shard, 2))?;
    class.define_method("merge_shards", method!(Backend::merge_shards, 3))?;
    class.define_method("records", method!(Backend::records, 1))?;
    class.define_method("throttle", method!(Backend::throttle, 2))?;
    class.define_method("expire", method!(Backend::expire, 1))?;
    class.define_method("outage", method!(Backend::outage, 1))?;
    class.define_method("checkpoints", method!(Backend::checkpoints, 1))?;
    class.define_method("lose_lease", method!(Backend::lose_lease, 2))
}
