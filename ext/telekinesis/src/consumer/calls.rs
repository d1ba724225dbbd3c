//! Processors that live in Ruby: each call is a message, which a Ruby thread pulls and answers.

use std::sync::Arc;

use async_trait::async_trait;
use magnus::{Error, IntoValue, Module, RModule, Ruby, Value, method};
use parking_lot::Mutex;
use telekinesis_core::ShardId;
use telekinesis_core::consumer::{
    Assignment, Batch, Crash, Outcome, Processor, Processors, ShutdownReason,
};
use tokio::sync::oneshot;

use super::checkpointer::Checkpointer;
use super::record::Unopened;
use crate::convert::define_wrapped;
use crate::mailbox::Mailbox;
use crate::process::ProcessBound;

/// The engine's `concurrency` bounds it.
#[derive(Clone, Default)]
pub struct Calls(pub Arc<Mailbox<Call>>);

pub struct Call {
    shard: ShardId,
    method: Method,
    reply: oneshot::Sender<Outcome>,
}

enum Method {
    Init(Assignment),
    Process(Batch),
    Shutdown(ShutdownReason),
    DeadLetter(Batch),
    /// The shard's processor will not be called again.
    Forget,
}

impl Calls {
    fn post(&self, shard: &ShardId, method: Method) -> oneshot::Receiver<Outcome> {
        let (reply, answer) = oneshot::channel();
        self.0.post(Call { shard: shard.clone(), method, reply });
        answer
    }

    async fn call(&self, shard: &ShardId, method: Method) -> Outcome {
        self.post(shard, method).await.unwrap_or_else(|_| Err(Crash("its thread died".into())))
    }
}

#[async_trait]
impl Processors for Calls {
    fn create(&self, assignment: Assignment) -> Box<dyn Processor> {
        Box::new(RubyProcessor { calls: self.clone(), assignment })
    }

    async fn dead_letter(&self, shard: &ShardId, batch: Batch) -> Outcome {
        self.call(shard, Method::DeadLetter(batch)).await
    }
}

struct RubyProcessor {
    calls: Calls,
    assignment: Assignment,
}

#[async_trait]
impl Processor for RubyProcessor {
    async fn init(&mut self) -> Outcome {
        self.calls.call(&self.assignment.shard, Method::Init(self.assignment.clone())).await
    }

    async fn process(&mut self, batch: Batch) -> Outcome {
        self.calls.call(&self.assignment.shard, Method::Process(batch)).await
    }

    async fn shutdown(&mut self, reason: ShutdownReason) -> Outcome {
        self.calls.call(&self.assignment.shard, Method::Shutdown(reason)).await
    }
}

impl Drop for RubyProcessor {
    fn drop(&mut self) {
        self.calls.post(&self.assignment.shard, Method::Forget);
    }
}

impl Call {
    /// `[reply, shard_id, method, arguments]`
    pub fn into_ruby(self, ruby: &Ruby) -> Value {
        let Self { shard, method, reply } = self;
        let (name, arguments) = match method {
            Method::Init(Assignment { checkpointer, resumes_from: at, .. }) => {
                let checkpointer = Checkpointer(ProcessBound::new(checkpointer));
                (
                    "init",
                    (checkpointer, at.as_str(), at.sub_sequence_number()).into_value_with(ruby),
                )
            }
            Method::Process(batch) => {
                let (behind, shard_end) = (batch.millis_behind_latest, batch.shard_end);
                let batch = Unopened::new(&shard, batch);
                ("process_records", (batch, behind, shard_end).into_value_with(ruby))
            }
            Method::Shutdown(reason) => {
                let reason = ruby.to_symbol(match reason {
                    ShutdownReason::Terminate => "TERMINATE",
                    ShutdownReason::Zombie => "ZOMBIE",
                    ShutdownReason::Requested => "REQUESTED",
                });
                ("shutdown", (reason,).into_value_with(ruby))
            }
            Method::DeadLetter(batch) => {
                ("dead_letter", (Unopened::new(&shard, batch),).into_value_with(ruby))
            }
            Method::Forget => ("forget", ruby.ary_new().into_value_with(ruby)),
        };
        let reply = Reply(ProcessBound::new(Mutex::new(Some(reply))));
        (reply, &*shard, ruby.to_symbol(name), arguments).into_value_with(ruby)
    }
}

#[magnus::wrap(class = "Telekinesis::Native::Reply", free_immediately)]
struct Reply(ProcessBound<Mutex<Option<oneshot::Sender<Outcome>>>>);

impl Reply {
    fn finish(&self, failure: Option<String>) {
        if let Some(reply) = self.0.get().and_then(|reply| reply.lock().take()) {
            // The worker may have run out of time to wait.
            let _ = reply.send(failure.map(Crash).map_or(Ok(()), Err));
        }
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_wrapped::<Reply>(ruby, native, "Reply")?;
    class.define_method("finish", method!(Reply::finish, 1))
}
