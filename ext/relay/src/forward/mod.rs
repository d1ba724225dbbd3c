//! Posts each record to an HTTP endpoint. See docs/forward.md.
//!
//! Each shard has a task, its [`lane`], that sends what its [`window`] allows, and a [`courier`]
//! sees each request through its retries. All lanes share one [`pool`] of connections.

mod courier;
mod dead_letter;
mod failure;
mod lane;
mod pool;
mod request;
mod settings;
mod window;

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use telekinesis_core::consumer::{
    Assignment, Batch, Crash, Outcome, Processor, Processors, ShutdownReason,
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::error;

use dead_letter::DeadLetterFile;
use failure::Complaints;
use lane::{Lane, Order};
use pool::Pool;
use request::Template;
pub use settings::Settings;

/// It checkpoints for itself, and returns from a batch before the endpoint has all of it. So the
/// worker's `auto_checkpoint` and `dead_letter` must be off.
pub struct Forwarder(Arc<Shared>);

struct Shared {
    settings: Settings,
    template: Template,
    pool: Pool,
    dead_letters: Option<DeadLetterFile>,
    complaints: Complaints,
    random: Mutex<fastrand::Rng>,
}

impl Forwarder {
    /// Makes no request and needs no runtime. The error is for the user, and quotes no secret.
    pub fn new(settings: Settings, seed: u64) -> Result<Self, String> {
        let template = Template::new(&settings)?;
        Ok(Self(Arc::new(Shared {
            pool: Pool::new(template.origin(), &settings)?,
            dead_letters: settings.dead_letter.as_ref().map(DeadLetterFile::open).transpose()?,
            complaints: Complaints::new(template.origin()),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            template,
            settings,
        })))
    }
}

impl Processors for Forwarder {
    fn create(&self, assignment: Assignment) -> Box<dyn Processor> {
        let (orders, received) = mpsc::channel(1);
        let lane = tokio::spawn(Lane::new(self.0.clone(), assignment).run(received));
        Box::new(ShardForwarder { orders, lane: Some(AbortOnDropHandle::new(lane)) })
    }

    /// A long call is no stall here: a slow endpoint makes it so.
    fn report_stalls(&self) -> bool {
        true
    }
}

struct ShardForwarder {
    orders: mpsc::Sender<Order>,
    /// It ends by itself once the shard is being left.
    lane: Option<AbortOnDropHandle<()>>,
}

impl ShardForwarder {
    async fn order(&mut self, order: impl FnOnce(oneshot::Sender<()>) -> Order) -> Outcome {
        let (done, outcome) = oneshot::channel();
        self.orders.send(order(done)).await.ok();
        match outcome.await {
            Ok(()) => Ok(()),
            Err(_) => self.lane_ended().await,
        }
    }

    async fn lane_ended(&mut self) -> Outcome {
        let Some(lane) = &mut self.lane else { return Ok(()) };
        let ending = lane.await;
        self.lane = None;
        ending.map_err(|panic| {
            error!("internal error in the forwarder: {panic}");
            Crash(panic.to_string())
        })
    }
}

#[async_trait]
impl Processor for ShardForwarder {
    async fn init(&mut self) -> Outcome {
        Ok(())
    }

    async fn process(&mut self, batch: Batch) -> Outcome {
        self.order(|done| Order::Admit(batch, done)).await
    }

    async fn shutdown(&mut self, reason: ShutdownReason) -> Outcome {
        match reason {
            ShutdownReason::Zombie => Ok(()),
            ShutdownReason::Terminate | ShutdownReason::Requested => self.order(Order::Flush).await,
        }
    }

    async fn idle(&mut self) -> Crash {
        match self.lane_ended().await {
            Ok(()) => std::future::pending().await,
            Err(crash) => crash,
        }
    }
}
