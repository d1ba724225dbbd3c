//! Keep-alive connections to the endpoint, which all shards take turns at.
//!
//! The task that makes a request also drives its connection. hyper's own pool gives each connection
//! a task, and waking it and being woken by it costs more than the rest of a request.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::Uri;
use hyper::client::conn::http1;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};
use tower_service::Service;

use super::Settings;
use super::failure::{Failure, Kind};
use super::request::Request;

/// Routers forget idle connections without a word, and a request on one would only time out.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// So that a changed DNS record, or a new server behind a TCP balancer, gets its share.
const LONGEST_LIFE: Duration = Duration::from_secs(60);
/// Nobody reads a reply's body. Beyond this size, a new connection is cheaper than skipping it.
const LONGEST_REPLY: usize = 1 << 20;

pub struct Pool {
    origin: Uri,
    connector: Connector,
    timeout: Duration,
    /// First come, first served, so a busy shard cannot starve another.
    turns: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

/// Plain HTTP must work on a machine that has no certificates.
enum Connector {
    Plain(HttpConnector),
    Secure(HttpsConnector<HttpConnector>),
}

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Driver = http1::Connection<Stream, Full<Bytes>>;

struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// None once it has ended.
    driver: Option<Box<Driver>>,
    opened: Instant,
    used: Instant,
}

/// The right to have one request in flight.
pub struct Turn<'a> {
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    pub fn new(origin: Uri, settings: &Settings) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        let connector = if origin.scheme_str() == Some("https") {
            let tls = HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(default_provider())
                .map_err(|cause| {
                    format!("there are no certificates to trust, so set SSL_CERT_FILE ({cause})")
                })?;
            Connector::Secure(tls.https_only().enable_http1().wrap_connector(tcp))
        } else {
            Connector::Plain(tcp)
        };
        let turns = Semaphore::new(settings.connections.get());
        Ok(Self { origin, connector, timeout: settings.timeout, turns, idle: Mutex::default() })
    }

    pub async fn turn(&self) -> Turn<'_> {
        Turn { pool: self, _permit: self.turns.acquire().await.expect("it is never closed") }
    }

    fn reuse(&self, now: Instant) -> Option<Connection> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop())
            .find(|kept| now - kept.used < LONGEST_IDLE && now - kept.opened < LONGEST_LIFE)
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let connecting = async {
            let stream = match &self.connector {
                Connector::Plain(tcp) => Stream::Http(tcp.clone().call(self.origin()).await?),
                Connector::Secure(tls) => tls.clone().call(self.origin()).await?,
            };
            let handshake = http1::Builder::new().title_case_headers(true).handshake(stream);
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(handshake.await?)
        };
        let outcome =
            timeout(self.timeout, connecting).await.unwrap_or_else(|late| Err(late.into()));
        let (sender, driver) =
            outcome.map_err(|cause| Failure::caused_by(Kind::Refused, &*cause))?;
        let now = Instant::now();
        Ok(Connection { sender, driver: Some(Box::new(driver)), opened: now, used: now })
    }

    fn origin(&self) -> Uri {
        self.origin.clone()
    }

    async fn exchange(&self, mut connection: Connection, request: Request) -> Result<(), Failure> {
        let deadline = connection.used + self.timeout;
        let Connection { sender, driver, .. } = &mut connection;
        let asking = async {
            sender.ready().await?;
            sender.send_request(request).await
        };
        let reply = match timeout_at(deadline, drive(driver, asking)).await {
            Ok(reply) => reply.map_err(|cause| Failure::caused_by(Kind::Reset, &cause))?,
            Err(late) => return Err(Failure::caused_by(Kind::Timeout, &late)),
        };

        // The status decides, whatever becomes of the body.
        let (head, body) = reply.into_parts();
        let skipping = drive(driver, Limited::new(body, LONGEST_REPLY).collect());
        if matches!(timeout_at(deadline, skipping).await, Ok(Ok(_))) && driver.is_some() {
            self.idle.lock().push(connection);
        }
        match head.status {
            status if status.is_success() => Ok(()),
            status => Err(Failure::of_reply(status, &head.headers)),
        }
    }
}

impl Turn<'_> {
    pub async fn post(self, request: impl Fn() -> Request) -> Result<(), Failure> {
        let now = Instant::now();
        if let Some(kept) = self.pool.reuse(now) {
            match self.pool.exchange(Connection { used: now, ..kept }, request()).await {
                // The server may have closed it for being idle, which says nothing of the record.
                Err(failure) if failure.kind == Kind::Reset => {}
                outcome => return outcome,
            }
        }
        // Boxed, since it is large and rare.
        let fresh = Box::pin(self.pool.connect()).await?;
        self.pool.exchange(fresh, request()).await
    }
}

/// Awaits `work` while doing the connection's I/O. Dropping an ended driver is what fails the work.
async fn drive<T>(driver: &mut Option<impl Future + Unpin>, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    poll_fn(|context| {
        let progress = work.as_mut().poll(context);
        if progress.is_ready() {
            return progress;
        }
        driver.take_if(|driver| Pin::new(driver).poll(context).is_ready());
        work.as_mut().poll(context)
    })
    .await
}
