//! The exchange with one child. It reads while it writes, so that a chatty child cannot block both.

use std::io;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use serde_json::Value;
use telekinesis_core::consumer::{Assignment, Batch, CheckpointError, Through};
use telekinesis_core::lease::Position;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::Settings;
use super::child::Child;
use super::protocol::{Action, CheckpointRequest, Dialect, Message, Refusal};

/// More than a child that prints a whole batch would write.
const LONGEST_LINE: usize = 32 << 20;
const LONGEST_QUOTE: usize = 1000;
/// What a pipe holds. A batch is encoded this much at a time.
const CHUNK: usize = 64 << 10;
/// A child waits for each reply, so more than one is already out of turn.
const MOST_UNANSWERED: usize = 16;
const TIME_TO_EXIT: Duration = Duration::from_secs(5);
/// Between a child's closing of a pipe and its exit status, which says more.
const TIME_TO_DIE: Duration = Duration::from_secs(1);

/// Each error completes "the process ...".
pub struct Conversation {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    assignment: Assignment,
    dialect: Dialect,
    patience: Option<Duration>,
    /// The action that the child has yet to finish.
    action: Option<Action>,
    outbox: Vec<u8>,
    written: usize,
    /// The batch whose line is being written, and the next record of it.
    unsent: Option<(Batch, usize)>,
    /// Tasks, since a checkpoint that is not being polled would hold up the lease's renewal.
    replies: FuturesOrdered<AbortOnDropHandle<Vec<u8>>>,
    /// Since when the child has owed an answer.
    waiting_since: Instant,
    has_ended: bool,
    /// Kept here, since the call that finds it can be cancelled.
    lost_pipe: Option<(&'static str, Instant)>,
}

impl Conversation {
    pub fn start(settings: &Settings, assignment: Assignment) -> io::Result<Self> {
        let (child, stdin, stdout) = Child::spawn(settings)?;
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LONGEST_LINE);
        Ok(Self {
            child,
            stdin: Some(stdin),
            lines: FramedRead::new(stdout, codec),
            assignment,
            dialect: settings.dialect,
            patience: settings.timeout.map(|seconds| Duration::from_secs(seconds.into())),
            action: None,
            outbox: Vec::new(),
            written: 0,
            unsent: None,
            replies: FuturesOrdered::new(),
            waiting_since: Instant::now(),
            has_ended: false,
            lost_pipe: None,
        })
    }

    /// Returns once the child has finished the action.
    pub async fn ask(&mut self, action: Action) -> Result<(), String> {
        // A child that waits for a checkpoint's reply would take the action for it.
        self.waiting_since = Instant::now();
        while self.is_writing() || !self.replies.is_empty() {
            self.step().await?;
        }
        self.dialect.write_action(&mut self.outbox, &action, &self.assignment);
        match &action {
            Action::ProcessRecords(batch) => self.unsent = Some((batch.clone(), 0)),
            Action::ShardEnded => self.has_ended = true,
            _ => {}
        }
        (self.action, self.waiting_since) = (Some(action), Instant::now());
        while self.action.is_some() {
            self.step().await?;
        }
        Ok(())
    }

    /// Serves the child between actions, until it fails. Safe to cancel.
    pub async fn listen(&mut self) -> String {
        loop {
            if let Err(fault) = self.step().await {
                return fault;
            }
        }
    }

    /// Closes its input, which is its cue to exit.
    pub async fn close(&mut self) -> Result<(), String> {
        self.stdin = None;
        let (lines, shard) = (&mut self.lines, &self.assignment.shard);
        let last_words = async {
            while let Some(Ok(line)) = lines.next().await {
                quote(shard, &line);
            }
            std::future::pending().await
        };
        let exit = async {
            tokio::select! {
                biased;
                never = last_words => never,
                status = self.child.exit() => status,
            }
        };
        match timeout(TIME_TO_EXIT, exit).await {
            Ok(_) => Ok(()),
            Err(_) => {
                Err(format!("is killed: it still ran {TIME_TO_EXIT:?} after its input closed"))
            }
        }
    }

    pub async fn kill(self) {
        self.child.kill().await;
    }

    fn is_writing(&self) -> bool {
        self.written < self.outbox.len() || self.unsent.is_some()
    }

    /// Handles one event. Safe to cancel.
    async fn step(&mut self) -> Result<(), String> {
        self.refill();
        let (is_writing, is_open) = (self.is_writing(), self.lost_pipe.is_none());
        // The time that a checkpoint takes is not the child's.
        let is_owed = is_writing || (self.action.is_some() && self.replies.is_empty());
        let deadline = match self.lost_pipe {
            Some((_, since)) => Some(since + TIME_TO_DIE),
            None => self.patience.filter(|_| is_owed).map(|patience| self.waiting_since + patience),
        };
        let stdin = self.stdin.as_mut().expect("no step follows the close");

        tokio::select! {
            // Lines come before the exit, since a child may give its last answer and go at once.
            biased;
            () = async { sleep_until(deadline.unwrap()).await }, if deadline.is_some() => {
                return Err(self.overdue());
            }
            line = self.lines.next(), if is_open => match line {
                Some(Ok(line)) => return self.hear(&line),
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    return Err(format!("wrote a line of over {} MiB", LONGEST_LINE >> 20));
                }
                _ => self.lost_pipe = Some(("output", Instant::now())),
            },
            count = stdin.write(&self.outbox[self.written..]), if is_writing && is_open => match count {
                Ok(count) => self.written += count,
                Err(_) => self.lost_pipe = Some(("input", Instant::now())),
            },
            Some(reply) = self.replies.next(), if !is_writing => {
                self.outbox.extend(reply.expect("a checkpoint does not panic"));
                self.waiting_since = Instant::now();
            }
            status = self.child.exit() => {
                let status = status.map_or_else(|cause| cause.to_string(), |status| status.to_string());
                return Err(format!("ended{} ({status})", self.during()));
            }
        }
        Ok(())
    }

    fn refill(&mut self) {
        if self.written == self.outbox.len() {
            self.written = 0;
            self.outbox.clear();
            self.outbox.shrink_to(2 * CHUNK);
        }
        if self.written == 0
            && let Some((batch, next)) = self.unsent.take()
        {
            let next = self.dialect.write_records(&mut self.outbox, batch.records(), next, CHUNK);
            self.unsent = next.map(|next| (batch, next));
        }
    }

    fn overdue(&self) -> String {
        match self.lost_pipe {
            Some((pipe, _)) => format!("closed its {pipe}{}", self.during()),
            None => format!("gave no answer within timeoutInSeconds{}", self.during()),
        }
    }

    fn during(&self) -> String {
        let name = self.action.as_ref().map(|action| self.dialect.name(action));
        name.map(|name| format!(" during {name}")).unwrap_or_default()
    }

    /// The action that the child can know of: it has none until the whole line is written.
    fn known_action(&self) -> Option<&Action> {
        self.action.as_ref().filter(|_| !self.is_writing())
    }

    fn hear(&mut self, line: &[u8]) -> Result<(), String> {
        // serde would also take an array for a message.
        let message = line.trim_ascii().starts_with(b"{").then(|| serde_json::from_slice(line));
        match message {
            Some(Ok(Message::Status { response_for })) => {
                let expected = self.known_action().map(|action| self.dialect.name(action));
                if expected.is_none() || expected != response_for.as_deref() {
                    let name = response_for.unwrap_or_default();
                    return Err(format!("answered {name:.40?} out of turn{}", self.during()));
                }
                self.action = None;
            }
            Some(Ok(Message::Checkpoint(_))) if self.replies.len() >= MOST_UNANSWERED => {
                return Err("asks for checkpoints without reading the replies".into());
            }
            Some(Ok(Message::Checkpoint(request))) => self.checkpoint(request),
            _ => quote(&self.assignment.shard, line),
        }
        Ok(())
    }

    fn checkpoint(&mut self, request: CheckpointRequest) {
        let checkpointer = &self.assignment.checkpointer;
        let storing = self.reach(&request).map(|through| Some(checkpointer.checkpoint(through?)));
        let (dialect, shard) = (self.dialect, self.assignment.shard.clone());
        self.replies.push_back(AbortOnDropHandle::new(tokio::spawn(async move {
            let refusal = match storing {
                Ok(None) => None,
                Ok(Some(storing)) => storing.await.err().map(|error| match error {
                    CheckpointError::LeaseLost { .. } => Refusal::LeaseLost,
                    CheckpointError::NotDelivered { .. } => Refusal::WrongPosition,
                }),
                Err(refusal) => Some(refusal),
            };
            if let Some(Refusal::WrongPosition) = refusal {
                let position = request.sequence_number().to_string();
                warn!("{shard} cannot be checkpointed at {position:.140}: no such record was delivered");
            }
            dialect.reply(&request, refusal)
        })));
    }

    /// How far a request goes. None if it names the place where the shard started.
    fn reach(&self, request: &CheckpointRequest) -> Result<Option<Through>, Refusal> {
        let all_it_has_seen = match self.known_action() {
            Some(Action::Initialize | Action::LeaseLost) => return Err(Refusal::WrongMoment),
            Some(_) => Through::Delivered,
            // From a timer, perhaps. The next batch may be on its way, and must not be covered.
            None => Through::Returned,
        };
        let text = match request.sequence_number() {
            Value::Null => return Ok(Some(all_it_has_seen)),
            Value::String(text) if text == "SHARD_END" && self.has_ended => {
                return Ok(Some(all_it_has_seen));
            }
            other => other.as_str().ok_or(Refusal::WrongPosition)?,
        };
        let index = match &request.sub_sequence_number {
            Value::Null => 0,
            other => other.as_u64().ok_or(Refusal::WrongPosition)?,
        };
        match Position::parse(text, index) {
            Some(position) => Ok(Some(Through::Position(position))),
            None if text == self.assignment.resumes_from.as_str() => Ok(None),
            None => Err(Refusal::WrongPosition),
        }
    }
}

/// Logs a line that is no part of the protocol.
fn quote(shard: &str, line: &[u8]) {
    let line = line.trim_ascii_end();
    if !line.is_empty() {
        let text = String::from_utf8_lossy(&line[..line.len().min(LONGEST_QUOTE)]);
        info!("the process of {shard} printed: {text}");
    }
}
