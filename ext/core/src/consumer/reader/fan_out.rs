//! Reading a shard with enhanced fan-out: registration, and one subscription after another.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::Read;
use super::budget::weight;
use crate::consumer::tenure::Tenure;
use crate::error::{Result, code};
use crate::stream_service::{Page, StartingPoint};
use crate::{SequenceNumber, ServiceError};

/// Kinesis sends an event at least every five seconds, even on a quiet shard.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
const BETWEEN_SUBSCRIPTIONS: Duration = Duration::from_secs(1);
const REGISTRATION_POLL: Duration = Duration::from_secs(1);
const REGISTRATION_POLLS: usize = 30;

/// The application's registered consumer, which all of a worker's shards share.
#[derive(Default)]
pub struct Registration(tokio::sync::Mutex<Option<String>>);

impl Registration {
    async fn arn(&self, tenure: &Tenure) -> Result<String> {
        let mut known = self.0.lock().await;
        if let Some(arn) = &*known {
            return Ok(arn.clone());
        }
        let (stream, settings) = (&tenure.catalog.summary.arn, &tenure.context.settings);
        let name = settings.fan_out_consumer.as_ref().unwrap_or(&settings.app);
        if name.starts_with("arn:") {
            return Ok(name.clone());
        }
        for _ in 0..REGISTRATION_POLLS {
            let consumer = tenure.context.service.fan_out_consumer(stream, name).await?;
            if consumer.active {
                return Ok(known.insert(consumer.arn).clone());
            }
            sleep(REGISTRATION_POLL).await;
        }
        Err(ServiceError::new(code::RESOURCE_IN_USE, format!("Consumer {name} is not active yet.")))
    }

    async fn forget(&self, arn: &str) {
        self.0.lock().await.take_if(|known| known == arn);
    }
}

pub struct Subscriber {
    /// Where the next subscription would start.
    from: StartingPoint,
    pages: Option<BoxStream<'static, Result<Page>>>,
    next_subscription: Instant,
}

impl Subscriber {
    pub fn new(from: StartingPoint) -> Self {
        Self { from, pages: None, next_subscription: Instant::now() }
    }

    pub fn hang_up(&mut self) {
        self.pages = None;
    }

    pub(super) async fn read(
        &mut self,
        tenure: &Tenure,
        wanted: &CancellationToken,
    ) -> Result<Read> {
        let page = self.next_page(tenure).await?;
        match page.next.as_deref().map(SequenceNumber::parse) {
            Some(Some(continuation)) => {
                self.from = StartingPoint::AfterSequenceNumber(continuation)
            }
            None if !page.child_shards.is_empty() => {}
            _ => {
                self.hang_up();
                let message = "An event had neither a continuation nor child shards.";
                return Err(ServiceError::new(code::NETWORK, message));
            }
        }
        // Events come unasked, so room can only be made afterwards.
        let reservation = tenure.context.budget.reserve(weight(&page.records), wanted).await;
        Ok(Read { at_tip: page.millis_behind_latest == 0, page, reservation })
    }

    /// A failure drops the subscription.
    async fn next_page(&mut self, tenure: &Tenure) -> Result<Page> {
        loop {
            let mut pages = match self.pages.take() {
                Some(pages) => pages,
                None => self.subscribe(tenure).await?,
            };
            let next = timeout(LONGEST_SILENCE, pages.next()).await.map_err(|_| {
                ServiceError::new(code::TIMEOUT, format!("No event came for {LONGEST_SILENCE:?}."))
            })?;
            if let Some(page) = next.transpose()? {
                self.pages = Some(pages);
                return Ok(page);
            }
        }
    }

    async fn subscribe(&mut self, tenure: &Tenure) -> Result<BoxStream<'static, Result<Page>>> {
        let context = &tenure.context;
        let arn = context.registration.arn(tenure).await?;
        sleep_until(self.next_subscription).await;
        self.next_subscription = Instant::now() + BETWEEN_SUBSCRIPTIONS;
        let subscribed = context.service.subscribe(&arn, &tenure.shard, &self.from).await;
        if subscribed.as_ref().is_err_and(|error| error.is(code::RESOURCE_NOT_FOUND)) {
            context.registration.forget(&arn).await;
        }
        subscribed
    }
}
