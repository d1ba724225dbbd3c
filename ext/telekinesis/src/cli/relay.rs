//! `Native::Relay`: the processors of `forward` and `multilang`, and their properties files.

use std::sync::Arc;

use magnus::{Error, Module, Object, RModule, Ruby, function};
use telekinesis_relay::forward::Forwarder;
use telekinesis_relay::multilang::Host;
use telekinesis_relay::properties;

use crate::consumer::worker::Processors;
use crate::convert::from_json;
use crate::process::{ProcessBound, fresh_seed};

fn forwarder(ruby: &Ruby, settings: String) -> Result<Processors, Error> {
    let forwarder = Forwarder::new(from_json(ruby, &settings)?, fresh_seed())
        .map_err(|refusal| Error::new(ruby.exception_arg_error(), refusal))?;
    Ok(Processors(ProcessBound::new(Arc::new(forwarder))))
}

fn multilang_host(ruby: &Ruby, settings: String) -> Result<Processors, Error> {
    Ok(Processors(ProcessBound::new(Arc::new(Host::new(from_json(ruby, &settings)?)))))
}

fn parse_properties(ruby: &Ruby, bytes: Vec<u8>) -> Result<Vec<(String, String)>, Error> {
    properties::parse(&bytes)
        .map_err(|cause| Error::new(ruby.exception_arg_error(), cause.to_string()))
}

pub fn define(native: RModule) -> Result<(), Error> {
    let relay = native.define_module("Relay")?;
    relay.define_singleton_method("forwarder", function!(forwarder, 1))?;
    relay.define_singleton_method("multilang_host", function!(multilang_host, 1))?;
    relay.define_singleton_method("parse_properties", function!(parse_properties, 1))
}
