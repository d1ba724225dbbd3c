//! Stands in for Amazon's MultiLangDaemon: a child process for each shard, with JSON lines on its
//! standard input and output. See docs/multilang.md.

mod child;
mod conversation;
mod protocol;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use telekinesis_core::consumer::{
    Assignment, Batch, Crash, Outcome, Processor, Processors, ShutdownReason,
};
use tracing::{error, info, warn};

use conversation::Conversation;
use protocol::{Action, Dialect};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    program: PathBuf,
    arguments: Vec<String>,
    dialect: Dialect,
    /// The seconds that a child has for each answer.
    timeout: Option<u32>,
}

pub struct Host(Arc<Settings>);

impl Host {
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(settings))
    }
}

impl Processors for Host {
    fn create(&self, assignment: Assignment) -> Box<dyn Processor> {
        Box::new(ShardHost {
            settings: self.0.clone(),
            assignment,
            child: None,
            has_crashed: false,
            has_ended: false,
        })
    }
}

struct ShardHost {
    settings: Arc<Settings>,
    assignment: Assignment,
    /// None before `init`, and once the child has gone.
    child: Option<Conversation>,
    has_crashed: bool,
    has_ended: bool,
}

impl ShardHost {
    async fn ask(&mut self, action: Action) -> Outcome {
        let Some(child) = &mut self.child else { return Ok(()) };
        // The first action that the dialects differ on can come months after the start.
        let advice = match (&action, self.settings.dialect) {
            (Action::ShardEnded, Dialect::Current) => {
                ". A library made for KCL 1 needs --protocol 1"
            }
            _ => "",
        };
        child.ask(action).await.map_err(|fault| self.crashed(fault + advice))
    }

    /// The worker's `shutdown` follows, and ends the child before its successor starts.
    fn crashed(&mut self, fault: String) -> Crash {
        let shard = &self.assignment.shard;
        error!("{shard} goes back to its last checkpoint, since its process {fault}");
        self.has_crashed = true;
        Crash(format!("the process {fault}"))
    }

    /// No record depends on the answer, and some children exit without one.
    async fn say_farewell(&mut self) {
        if let Some(child) = self.child.as_mut().filter(|_| !self.has_crashed)
            && let Err(fault) = child.ask(Action::LeaseLost).await
        {
            info!("the process of {} {fault}", self.assignment.shard);
        }
    }

    async fn dismiss(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        if !self.has_crashed
            && let Err(fault) = child.close().await
        {
            warn!("the process of {} {fault}", self.assignment.shard);
        }
        child.kill().await;
    }
}

#[async_trait]
impl Processor for ShardHost {
    async fn init(&mut self) -> Outcome {
        let child = Conversation::start(&self.settings, self.assignment.clone());
        self.child = Some(child.map_err(|cause| self.crashed(format!("did not start: {cause}")))?);
        self.ask(Action::Initialize).await
    }

    async fn process(&mut self, batch: Batch) -> Outcome {
        // The worker offers empty batches to an unfinished shard, but no child expects one by then.
        if self.has_ended {
            return Ok(());
        }
        self.ask(Action::ProcessRecords(batch)).await
    }

    async fn shutdown(&mut self, reason: ShutdownReason) -> Outcome {
        match reason {
            ShutdownReason::Terminate => {
                self.has_ended = true;
                self.ask(Action::ShardEnded).await?;
                if !self.assignment.checkpointer.is_settled() {
                    return Ok(());
                }
            }
            ShutdownReason::Requested => {
                self.ask(Action::ShutdownRequested).await?;
                self.say_farewell().await;
            }
            ShutdownReason::Zombie => self.say_farewell().await,
        }
        self.dismiss().await;
        Ok(())
    }

    async fn idle(&mut self) -> Crash {
        let Some(child) = &mut self.child else { return std::future::pending().await };
        let fault = child.listen().await;
        self.crashed(fault)
    }
}
