//! Given-up records, as Ruby sees them.

use magnus::value::ReprValue;
use magnus::{Error, Exception, IntoValue, RArray, Ruby, Value};
use telekinesis_core::ServiceError;
use telekinesis_core::producer::{Failed, Handover, Notice, NoticeKind};

use super::strings::restore;
use crate::convert::service_error;

/// `[key, value, code, message]`. Interned, since thousands of records may share one error.
pub fn tuple(
    ruby: &Ruby,
    (key, value): (impl IntoValue, impl IntoValue),
    error: &ServiceError,
) -> Value {
    let shared = |text: &str| ruby.str_new(text).to_interned_str();
    (key, value, shared(&error.code), shared(&error.message)).into_value_with(ruby)
}

fn tuples(ruby: &Ruby, records: &[Failed]) -> RArray {
    ruby.ary_from_iter(records.iter().map(|it| tuple(ruby, restore(ruby, &it.record), &it.error)))
}

/// The kind of call, its records and, unless each has its own, their error.
pub fn describe_notice(ruby: &Ruby, notice: &Notice) -> Result<Value, Error> {
    let Notice { kind, records } = notice;
    let kind = match kind {
        NoticeKind::RecordsFailed => {
            return Ok((ruby.sym_new("records"), tuples(ruby, records)).into_value_with(ruby));
        }
        NoticeKind::RequestFailed => "request",
        NoticeKind::Retrying => "retry",
    };
    let pairs = ruby.ary_from_iter(records.iter().map(|failed| restore(ruby, &failed.record)));
    Ok((ruby.sym_new(kind), pairs, service_error(ruby, &records[0].error)?).into_value_with(ruby))
}

/// A `DeliveryError` to raise, with the held records and then the `unqueued` tuples.
/// If an interrupt comes instead, the held records stay held.
pub fn delivery_error(
    ruby: &Ruby,
    stream: &str,
    held: Option<&Handover<'_>>,
    unqueued: RArray,
) -> Result<Exception, Error> {
    let records = tuples(ruby, held.map_or(&[], |held| &held.records));
    records.concat(unqueued)?;
    let first = held.and_then(|held| held.records.first());
    let cause = first.map(|failed| service_error(ruby, &failed.error)).transpose()?;
    let elsewhere = held.map_or(0, Handover::handed_to_others);
    let class: Value =
        ruby.class_object().funcall("const_get", ("Telekinesis::Producer::DeliveryError",))?;
    class.funcall("about", (stream, records, cause, elsewhere))
}
