//! The last word from each worker process.

use std::io;
use std::os::unix::net;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use telekinesis_core::consumer::{Stats, Worker};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep};

const BETWEEN_REPORTS: Duration = Duration::from_millis(500);
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

pub struct Board {
    pub(super) stream: String,
    pub(super) app: String,
    slots: Mutex<Vec<Slot>>,
}

#[derive(Clone, Default)]
struct Slot {
    /// Counts the processes that have had the slot. Only the newest may write to it.
    generation: u64,
    report: Option<(Instant, Arc<Stats>)>,
}

/// How one slot stands.
pub(super) struct Process {
    pub restarts: u64,
    /// None unless it is running and has reported lately.
    pub stats: Option<Arc<Stats>>,
}

/// A worker's end of its line to the board. It belongs to no runtime yet, so it survives a fork.
pub struct Link(net::UnixStream);

impl Board {
    pub fn new(stream: String, app: String, processes: usize) -> Self {
        Self { stream, app, slots: Mutex::new(vec![Slot::default(); processes]) }
    }

    /// A line for the next process of this slot. Needs a runtime.
    pub fn link(self: &Arc<Self>, slot: usize) -> io::Result<Link> {
        let (near, far) = UnixStream::pair()?;
        let generation = {
            let slot = &mut self.slots.lock()[slot];
            *slot = Slot { generation: slot.generation + 1, report: None };
            slot.generation
        };
        let board = self.clone();
        let post = move |stats: Option<Stats>| {
            let slot = &mut board.slots.lock()[slot];
            if slot.generation == generation {
                slot.report = stats.map(|stats| (Instant::now(), Arc::new(stats)));
            }
        };
        tokio::spawn(async move {
            let mut lines = BufReader::new(near).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                post(serde_json::from_str(&line).ok());
            }
            post(None);
        });
        far.into_std().map(Link)
    }

    pub(super) fn processes(&self) -> Vec<Process> {
        let process = |Slot { generation, report }: &Slot| Process {
            restarts: generation.saturating_sub(1),
            stats: report.clone().filter(|(at, _)| at.elapsed() < LONGEST_SILENCE).map(|it| it.1),
        };
        self.slots.lock().iter().map(process).collect()
    }

    /// Empty when all is well.
    pub(super) fn problems(&self) -> Vec<String> {
        let of_process = |(slot, process): (usize, Process)| match process.stats {
            Some(stats) => stats.problems(),
            None => vec![format!("worker process {slot} is not running")],
        };
        self.processes().into_iter().enumerate().flat_map(of_process).collect()
    }
}

impl Link {
    /// Goes on until the board has gone.
    pub async fn report(self, worker: Worker) -> io::Result<()> {
        let mut socket = UnixStream::from_std(self.0)?;
        loop {
            let mut line = serde_json::to_vec(&worker.stats())?;
            line.push(b'\n');
            socket.write_all(&line).await?;
            sleep(BETWEEN_REPORTS).await;
        }
    }
}
