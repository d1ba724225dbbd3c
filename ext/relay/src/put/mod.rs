//! `telekinesis put`: a record for each line, through the producer.

mod decode;
mod lines;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use telekinesis_core::producer::{
    Admission, CLOSED, Context, Failed, NoticeKind, Offer, Origin, Pass, Producer, Settings, Stats,
    SyncProducer, refuses_contents,
};
use telekinesis_core::{Entry, ServiceError};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use decode::{Decoded, decode, opens_indented_json};
use lines::{Lines, Unreadable};

/// How long requests may fail while none has ever passed. After one has, an outage is waited out.
const PATIENCE_AT_FIRST: Duration = Duration::from_secs(2);
/// About as long, for a record that is sent alone.
const RETRIES_OF_A_LONE_RECORD: u64 = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub key: Option<String>,
    pub key_field: Option<String>,
    /// Whether the lines are record objects.
    pub json: bool,
}

/// If the channel closes before `End`, a last line with no newline is taken to be cut short.
pub enum Input {
    Chunk(Vec<u8>),
    End,
}

/// A line that was not sent, while the others go on.
#[derive(Debug, Serialize)]
pub struct Refusal {
    pub line: u64,
    pub reason: String,
}

/// Why the whole upload stopped.
#[derive(Clone, Debug)]
pub enum Failure {
    Input(String),
    Service(ServiceError),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Progress {
    pub bytes_read: u64,
    pub sent: u64,
    pub waiting: u64,
    pub refused: u64,
    /// After a stop or a failure, the first line that is not known to have been sent.
    pub first_unconfirmed: Option<u64>,
}

pub struct Upload {
    options: Options,
    producer: Producer,
    /// For records with a hash key of their own, which the producer does not batch.
    singly: SyncProducer,
    seed: u64,
    refusals: mpsc::Sender<Refusal>,
    progress: Mutex<Progress>,
    failure: Mutex<Option<Failure>>,
    abandoned: CancellationToken,
}

impl Upload {
    /// Needs a runtime. The settings must have the disposal `HandlerWithRetries`.
    pub fn new(
        options: Options,
        settings: Settings,
        context: Context,
        refusals: mpsc::Sender<Refusal>,
    ) -> Arc<Self> {
        let limited = Settings { retries: Some(RETRIES_OF_A_LONE_RECORD), ..settings.clone() };
        Arc::new(Self {
            options,
            seed: context.seed,
            singly: SyncProducer::new(limited, context.clone()),
            producer: Producer::start(settings, context),
            refusals,
            progress: Mutex::default(),
            failure: Mutex::default(),
            abandoned: CancellationToken::new(),
        })
    }

    /// Returns once each line that was read is confirmed, refused or given up.
    pub async fn run(&self, input: mpsc::Receiver<Input>) {
        let send = async {
            let mut next_line = Some(1);
            let finish = async {
                self.feed(input, &mut next_line).await;
                self.producer.drained().await;
            };
            self.abandoned.run_until_cancelled(finish).await;
            next_line.inspect(|&line| self.note_unconfirmed(line));
            self.producer.close(Duration::ZERO).await;
        };
        tokio::join!(send, self.hear_failures());
    }

    /// Gives up on what has not been confirmed.
    pub fn abandon(&self) {
        self.abandoned.cancel();
    }

    pub fn progress(&self) -> Progress {
        let Stats { confirmed, buffered, .. } = self.producer.stats();
        let progress = self.progress.lock().clone();
        Progress { sent: progress.sent + confirmed, waiting: buffered as u64, ..progress }
    }

    pub fn failure(&self) -> Option<Failure> {
        self.failure.lock().clone()
    }

    /// `next_line` follows the lines that have been taken, and is None once all of them have.
    async fn feed(&self, mut input: mpsc::Receiver<Input>, next_line: &mut Option<u64>) {
        let (mut lines, mut scratch) = (Lines::default(), Vec::new());
        let mut random = fastrand::Rng::with_seed(self.seed);
        while let Some(input) = input.recv().await {
            match &input {
                Input::Chunk(chunk) => lines.push(chunk),
                Input::End => lines.end(),
            }
            while let Some((number, line)) = lines.next() {
                let record = match line {
                    Ok(line) if number == 1 && opens_indented_json(&self.options, line) => {
                        return self.fail(Failure::Input(Unreadable::IndentedJson.to_string()));
                    }
                    Ok(line) => decode(&self.options, line, &mut scratch),
                    Err(problem @ Unreadable::TooLong) => Err(problem.to_string()),
                    Err(problem) => return self.fail(Failure::Input(problem.to_string())),
                };
                let sent = match record {
                    Ok(record) => self.send(number, record, &mut random).await,
                    Err(reason) => Err(reason),
                };
                if let Err(reason) = sent {
                    self.refuse(number, reason).await;
                }
                *next_line = Some(number + 1);
            }
            match input {
                Input::Chunk(chunk) => self.progress.lock().bytes_read += chunk.len() as u64,
                Input::End => *next_line = None,
            }
        }
    }

    async fn send(
        &self,
        line: u64,
        record: Decoded<'_>,
        random: &mut fastrand::Rng,
    ) -> Result<(), String> {
        let random_key = random.u128(..).to_ne_bytes().map(|byte| b'a' + byte % 26);
        let key = record.key.as_deref().map_or(&random_key[..], str::as_bytes);
        let offer = Offer { key, data: record.data, origin: Origin { caller: line, tag: 0 } };
        let key = offer.check().map_err(|reason| reason.to_string())?;

        if let explicit_hash_key @ Some(_) = record.explicit_hash_key {
            let data = record.data.to_vec().into();
            return self
                .send_alone(Entry { partition_key: key.into(), data, explicit_hash_key })
                .await;
        }
        while self.producer.put(offer, Pass::default()) != Admission::Accepted {
            self.producer.room(offer.size(), Pass::default()).await;
        }
        Ok(())
    }

    async fn send_alone(&self, entry: Entry) -> Result<(), String> {
        self.producer.flush().await;
        while let Err(error) = self.singly.put(&entry).await {
            if refuses_contents(&error) {
                return Err(error.to_string());
            }
            if !(error.is_retryable() && self.is_worth_waiting_out(&error)) {
                self.fail(Failure::Service(error));
                return std::future::pending().await;
            }
        }
        self.progress.lock().sent += 1;
        Ok(())
    }

    /// Until the stream has shown that it is there, the endpoint may simply be wrong.
    fn is_worth_waiting_out(&self, error: &ServiceError) -> bool {
        self.progress().sent > 0 || error.is_throttling()
    }

    async fn hear_failures(&self) {
        let mut failing_since = None;
        while let Some(notice) = self.producer.next_notice().await {
            let error = &notice.records[0].error;
            let is_hopeless = match notice.kind {
                NoticeKind::RequestFailed => true,
                NoticeKind::RecordsFailed => false,
                NoticeKind::Retrying => {
                    let since = failing_since.get_or_insert_with(Instant::now);
                    !self.is_worth_waiting_out(error) && since.elapsed() > PATIENCE_AT_FIRST
                }
            };
            if is_hopeless {
                self.fail(Failure::Service(ServiceError::clone(error)));
            }
            for Failed { record, error } in &notice.records {
                let line = record.origin.caller;
                match notice.kind {
                    NoticeKind::Retrying => break,
                    NoticeKind::RecordsFailed if !error.is(CLOSED) => {
                        self.refuse(line, error.to_string()).await;
                    }
                    _ => self.note_unconfirmed(line),
                }
            }
            self.producer.finish_notice(true);
        }
    }

    fn note_unconfirmed(&self, line: u64) {
        let first = &mut self.progress.lock().first_unconfirmed;
        *first = Some(first.map_or(line, |first| first.min(line)));
    }

    async fn refuse(&self, line: u64, reason: String) {
        self.refusals.send(Refusal { line, reason }).await.ok();
        self.progress.lock().refused += 1;
    }

    /// The first failure stands.
    fn fail(&self, failure: Failure) {
        self.failure.lock().get_or_insert(failure);
        self.abandon();
    }
}
