//! `Native::Connection`: the way to one stream and its lease tables, on AWS or in memory.

use std::sync::Arc;

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use telekinesis_aws::CredentialSource;
use telekinesis_core::{LeaseStore, StreamService, memory};

use crate::backend::Backend;
use crate::convert::{define_wrapped, from_json, kinesis_error};
use crate::credentials::RubyProvider;
use crate::process::{Process, ProcessBound};
use crate::redirect::{self, Redirected};
use crate::wait::wait;

#[magnus::wrap(class = "Telekinesis::Native::Connection", free_immediately)]
pub struct Connection(ProcessBound<Services>);

enum Services {
    Aws(telekinesis_aws::Connection),
    Memory { backend: memory::Backend, stream: String },
}

impl Connection {
    fn aws(ruby: &Ruby, settings: String, provider: Option<u64>) -> Result<Self, Error> {
        let process = Process::current(ruby)?;
        let source = provider
            .map(|number| Arc::new(RubyProvider { number, process }) as Arc<dyn CredentialSource>);
        let connection = telekinesis_aws::Connection::new(from_json(ruby, &settings)?, source);
        Ok(Self(ProcessBound::new(Services::Aws(connection))))
    }

    fn memory(backend: &Backend, stream: String) -> Self {
        Self(ProcessBound::new(Services::Memory { backend: backend.0.clone(), stream }))
    }

    fn delete_table(ruby: &Ruby, this: &Self, table: String) -> Result<(), Error> {
        let store = this.lease_store(ruby, &table)?;
        let deleted = wait(ruby, store.delete_table())?;
        deleted.map_err(|cause| kinesis_error(ruby, &format!("delete table {table}"), &cause))
    }

    pub fn stream_service(&self, ruby: &Ruby) -> Result<Arc<dyn StreamService>, Error> {
        Ok(Arc::new(Redirected(match self.0.require(ruby)? {
            Services::Aws(connection) => connection.stream_service(),
            Services::Memory { backend, stream } => backend.stream_service(stream),
        })))
    }

    pub fn lease_store(&self, ruby: &Ruby, table: &str) -> Result<Arc<dyn LeaseStore>, Error> {
        Ok(match (&redirect::target(), self.0.require(ruby)?) {
            (Some(backend), _) | (None, Services::Memory { backend, .. }) => {
                backend.lease_store(table)
            }
            (None, Services::Aws(connection)) => connection.lease_store(table),
        })
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_wrapped::<Connection>(ruby, native, "Connection")?;
    class.define_method("delete_table", method!(Connection::delete_table, 1))?;
    class.define_singleton_method("aws", function!(Connection::aws, 2))?;
    class.define_singleton_method("memory", function!(Connection::memory, 2))
}
