//! `telekinesis tail`: a worker whose leases are in memory, and whose records become lines.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::Deserialize;
use telekinesis_core::clock::{epoch_millis, from_epoch_millis};
use telekinesis_core::consumer::{
    Assignment, Batch, Environment, Error, InitialPosition, Outcome, Processor, Processors,
    Settings, ShutdownReason, Worker,
};
use telekinesis_core::events::Events;
use telekinesis_core::{Record, ShardId, StreamService, memory};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::record_json;

/// Nobody competes for the leases, and a pager or Ctrl-Z may hold everything up for days.
const NEVER: Duration = Duration::from_secs(365 * 86_400);
/// How long after its arrival a record may first be readable.
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub from: InitialPosition,
    /// Records that arrived at this millisecond or later are left out.
    pub until: Option<u64>,
    pub shard: Option<ShardId>,
    pub follow: bool,
    pub json: bool,
    /// For a terminal.
    pub escape: bool,
}

#[derive(Clone)]
struct Printers {
    options: Arc<Options>,
    output: mpsc::Sender<Vec<u8>>,
    /// Cancelled at the end of the one shard that was asked for.
    ended: CancellationToken,
}

struct Printer {
    shared: Printers,
    shard: ShardId,
}

/// Sends whole lines, a batch at a time, until there are no more to come.
pub async fn run(
    options: Options,
    service: Arc<dyn StreamService>,
    seed: u64,
    output: mpsc::Sender<Vec<u8>>,
) -> Result<(), Error> {
    let (options, ended) = (Arc::new(options), CancellationToken::new());
    let printers = Arc::new(Printers { options: options.clone(), output, ended: ended.clone() });
    let store = memory::Backend::default().lease_store("tail");
    let worker = |drain: bool| {
        let (service, store, clock) = (service.clone(), store.clone(), Default::default());
        let world = Environment { service, store, events: Events::default(), clock, seed };
        Worker::new(settings(&options, drain), world, printers.clone())
    };
    let following = match options.until.map(from_epoch_millis) {
        _ if !options.follow => None,
        Some(until) => (until + SETTLING).duration_since(SystemTime::now()).ok(),
        None => Some(NEVER * 100),
    };
    let read = async {
        if let Some(duration) = following {
            run_for(&worker(false), duration).await?;
        }
        worker(true).run().await.map(drop)
    };
    ended.run_until_cancelled(read).await.unwrap_or(Ok(()))
}

async fn run_for(worker: &Worker, duration: Duration) -> Result<(), Error> {
    let timer = async {
        sleep(duration).await;
        worker.stop(None);
        std::future::pending().await
    };
    tokio::select! {
        stopped = worker.run() => stopped.map(drop),
        never = timer => never,
    }
}

fn settings(options: &Options, drain: bool) -> Settings {
    Settings {
        app: "tail".into(),
        worker_id: "tail".into(),
        initial_position: options.from,
        only_shard: options.shard.clone(),
        auto_checkpoint: true,
        failover: NEVER,
        stall_after: NEVER,
        shutdown_timeout: NEVER,
        // Each holds a batch's lines while it waits for the output.
        concurrency: 4,
        drain,
        drain_until: options.until.filter(|_| drain),
        ..Settings::default()
    }
}

impl Processors for Printers {
    fn create(&self, assignment: Assignment) -> Box<dyn Processor> {
        Box::new(Printer { shared: self.clone(), shard: assignment.shard })
    }
}

#[async_trait]
impl Processor for Printer {
    async fn init(&mut self) -> Outcome {
        Ok(())
    }

    async fn process(&mut self, batch: Batch) -> Outcome {
        let Printers { options, output, .. } = &self.shared;
        let is_wanted = |record: &&Record| {
            options.until.is_none_or(|until| epoch_millis(record.arrival) < until)
        };
        let size = |record: &Record| match options.json {
            true => record_json::size_hint(record),
            false => record.data.len() + 1,
        };
        let mut lines = Vec::with_capacity(batch.records().iter().map(size).sum());
        let mut object = Vec::new();
        for record in batch.records().iter().filter(is_wanted) {
            match (options.json, options.escape) {
                (false, false) => lines.extend_from_slice(&record.data),
                (false, true) => escape(&mut lines, &record.data),
                (true, false) => record_json::write(&mut lines, record, Some(&self.shard)),
                (true, true) => {
                    object.clear();
                    record_json::write(&mut object, record, Some(&self.shard));
                    escape(&mut lines, &object);
                }
            }
            lines.push(b'\n');
        }
        // If nobody is listening, the process is on its way out.
        output.send(lines).await.ok();
        Ok(())
    }

    async fn shutdown(&mut self, reason: ShutdownReason) -> Outcome {
        if reason == ShutdownReason::Terminate && self.shared.options.shard.is_some() {
            self.shared.ended.cancel();
        }
        Ok(())
    }
}

/// Spells out what could steer a terminal or disguise a line. JSON stays valid.
fn escape(out: &mut Vec<u8>, bytes: &[u8]) {
    let is_unsafe = |it: char| {
        let reorders_text = matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        (it.is_control() && it != '\t') || reorders_text
    };
    let mut write = || {
        for chunk in bytes.utf8_chunks() {
            for piece in chunk.valid().split_inclusive(is_unsafe) {
                let last = piece.chars().next_back().filter(|&last| is_unsafe(last));
                out.write_all(&piece.as_bytes()[..piece.len() - last.map_or(0, char::len_utf8)])?;
                match last {
                    Some(last @ ('\n' | '\r')) => write!(out, "{}", last.escape_default())?,
                    Some(last) => write!(out, "\\u{:04x}", u32::from(last))?,
                    None => {}
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        std::io::Result::Ok(())
    };
    write().expect("a vector takes every write");
}
