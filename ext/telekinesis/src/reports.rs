//! Log lines and events on their way to the Ruby thread that publishes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use magnus::{Error, Object, RModule, Ruby, function};
use telekinesis_core::events::{Event, Events, Listener};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::convert::to_json;
use crate::log_subscriber::{self, WARN};
use crate::mailbox::Mailbox;
use crate::process::Process;
use crate::unchecked;
use crate::wait::wait;

const MOST_WAITING: usize = 10_000;
/// How long a logger or a listener that is stuck can hold up `flush`.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static LISTENING: AtomicBool = AtomicBool::new(false);

enum Report {
    Log(u8, String),
    Event(Event),
    /// Answered when all before it has been published.
    Flush(oneshot::Sender<()>),
}

#[derive(Default)]
pub struct Reports {
    mailbox: Mailbox<Report>,
    dropped: AtomicUsize,
}

impl Reports {
    pub fn log(&self, severity: u8, line: String) {
        self.offer(Report::Log(severity, line));
    }

    fn offer(&self, report: Report) {
        if self.mailbox.waiting() < MOST_WAITING {
            self.mailbox.post(report);
        } else {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// A severity and a line, or no severity and an event as JSON.
    async fn take(&self) -> (Option<u8>, String) {
        loop {
            if self.mailbox.waiting() == 0
                && let dropped @ 1.. = self.dropped.swap(0, Ordering::Relaxed)
            {
                let cause = "the logger or a listener could not keep up";
                return (Some(WARN), format!("dropped {dropped} log lines and events: {cause}"));
            }
            match self.mailbox.take().await {
                Report::Log(severity, line) => return (Some(severity), line),
                Report::Event(event) => return (None, to_json(&event)),
                Report::Flush(flushed) => drop(flushed),
            }
        }
    }
}

/// Where the engines send events, for `Telekinesis.subscribe`.
pub fn events() -> Events {
    Events::to(Arc::new(Subscribers))
}

struct Subscribers;

impl Listener for Subscribers {
    fn is_listening(&self) -> bool {
        LISTENING.load(Ordering::Relaxed)
    }

    fn hear(&self, event: Event) {
        if let Some(process) = unchecked::process() {
            process.reports.offer(Report::Event(event));
        }
    }
}

fn next_report(ruby: &Ruby, seconds: u64) -> Result<Option<(Option<u8>, String)>, Error> {
    let reports = &Process::current(ruby)?.reports;
    wait(ruby, async { timeout(Duration::from_secs(seconds), reports.take()).await.ok() })
}

fn flush_reports(ruby: &Ruby) -> Result<(), Error> {
    let (flushed, answer) = oneshot::channel();
    Process::current(ruby)?.reports.mailbox.post(Report::Flush(flushed));
    wait(ruby, async { drop(timeout(FLUSH_TIMEOUT, answer).await) })
}

fn set_listening(listening: bool) {
    LISTENING.store(listening, Ordering::Relaxed);
}

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("next_report", function!(next_report, 1))?;
    native.define_singleton_method("flush_reports", function!(flush_reports, 0))?;
    native.define_singleton_method("listening=", function!(set_listening, 1))?;
    native.define_singleton_method("log_threshold=", function!(log_subscriber::set_threshold, 1))
}
