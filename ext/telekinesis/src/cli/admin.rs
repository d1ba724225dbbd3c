//! `Native::Admin`: the status and the reset of an application.

use std::cell::Cell;

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use telekinesis_core::clock::from_epoch_millis;
use telekinesis_core::consumer::{self, admin};

use crate::connection::Connection;
use crate::consumer::worker::{consumer_error, environment};
use crate::convert::{define_wrapped, error, from_json, to_json};
use crate::process::ProcessBound;
use crate::wait::wait;

#[magnus::wrap(class = "Telekinesis::Native::Admin", free_immediately)]
struct Admin {
    admin: ProcessBound<admin::Admin>,
    plan: Cell<Option<admin::Plan>>,
}

fn outcome<T>(
    ruby: &Ruby,
    call: impl Future<Output = Result<T, consumer::Error>>,
) -> Result<T, Error> {
    wait(ruby, call)?.map_err(|failure| consumer_error(ruby, &failure))
}

impl Admin {
    fn new(
        ruby: &Ruby,
        connection: &Connection,
        table: String,
        settings: String,
    ) -> Result<Self, Error> {
        let world = environment(ruby, connection, &table)?;
        let admin = admin::Admin::new(from_json(ruby, &settings)?, world);
        Ok(Self { admin: ProcessBound::new(admin), plan: Cell::default() })
    }

    fn shard_ids(ruby: &Ruby, this: &Self, millis: Option<u64>) -> Result<Vec<String>, Error> {
        let ids =
            outcome(ruby, this.admin.require(ruby)?.shard_ids(millis.map(from_epoch_millis)))?;
        Ok(ids.iter().map(ToString::to_string).collect())
    }

    fn status(ruby: &Ruby, this: &Self) -> Result<String, Error> {
        Ok(to_json(&outcome(ruby, this.admin.require(ruby)?.status())?))
    }

    fn plan_reset(ruby: &Ruby, this: &Self, target: String) -> Result<String, Error> {
        let plan = outcome(ruby, this.admin.require(ruby)?.plan_reset(from_json(ruby, &target)?))?;
        let json = to_json(&plan);
        this.plan.set(Some(plan));
        Ok(json)
    }

    fn reset(ruby: &Ruby, this: &Self, stamp: String) -> Result<(), Error> {
        let plan = this.plan.take().ok_or_else(|| error(ruby, "no reset has been planned"))?;
        outcome(ruby, this.admin.require(ruby)?.reset(&plan, &stamp))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_wrapped::<Admin>(ruby, native, "Admin")?;
    class.define_singleton_method("new", function!(Admin::new, 3))?;
    class.define_method("shard_ids", method!(Admin::shard_ids, 1))?;
    class.define_method("status", method!(Admin::status, 0))?;
    class.define_method("plan_reset", method!(Admin::plan_reset, 1))?;
    class.define_method("reset", method!(Admin::reset, 1))
}
