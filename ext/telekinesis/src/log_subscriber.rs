//! Turns the `tracing` events of our crates and of the AWS SDK into log lines for Ruby.

use std::fmt::{Debug, Write};
use std::sync::atomic::{AtomicU8, Ordering};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};

use crate::unchecked;

/// The lowest severity that the logger wants, numbered as Ruby's Logger does.
static THRESHOLD: AtomicU8 = AtomicU8::new(WARN);

pub const WARN: u8 = 2;

pub fn install() {
    tracing::subscriber::set_global_default(LogSubscriber).expect("the extension loads once");
}

pub fn set_threshold(severity: u8) {
    THRESHOLD.store(severity, Ordering::Relaxed);
}

/// Tracing has no severity: at that level the SDK prints whole requests.
fn severity(metadata: &Metadata<'_>) -> Option<u8> {
    let levels = [Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
    levels.iter().position(|level| level == metadata.level()).map(|index| index as u8)
}

fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("telekinesis")
}

/// It keeps no spans, and so no lock that a forked child could inherit.
struct LogSubscriber;

impl Subscriber for LogSubscriber {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        let wanted = is_ours(metadata) || metadata.target().starts_with("aws");
        if wanted && metadata.is_event() && severity(metadata).is_some() {
            Interest::sometimes()
        } else {
            Interest::never()
        }
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && severity(metadata) >= Some(THRESHOLD.load(Ordering::Relaxed))
    }

    fn event(&self, event: &Event<'_>) {
        let metadata = event.metadata();
        let (Some(process), Some(severity)) = (unchecked::process(), severity(metadata)) else {
            return;
        };
        let mut line =
            if is_ours(metadata) { String::new() } else { format!("{}: ", metadata.target()) };
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        process.reports.log(severity, line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
