//! A loopback server that hands each request to the test, which answers as it pleases.

use std::io;
use std::pin::pin;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::pending;
use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::http::request::Parts;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::process::{in_home, set_env};

pub const DATE: &str = "Mon, 04 Jan 2027 12:00:00 GMT";

pub struct Server {
    pub url: String,
    requests: UnboundedReceiver<Exchange>,
}

/// A request and the means to answer it. The reply ends when this is dropped.
pub struct Exchange {
    pub head: Parts,
    pub body: Bytes,
    /// Counts the server's connections.
    pub connection: usize,
    reply_head: Option<oneshot::Sender<Response<()>>>,
    reply_body: Option<UnboundedSender<io::Result<Frame<Bytes>>>>,
    mishaps: UnboundedSender<Mishap>,
}

/// What can befall a whole HTTP/2 connection.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    GoAway,
    Cut,
    /// It stays open, but nothing more is read or written.
    Silence,
}

impl Server {
    pub async fn http1() -> Self {
        Self::start(None).await
    }

    /// Over TLS, with a certificate that this process trusts if it has made no connection yet.
    pub async fn http2() -> Self {
        Self::start(Some(self_signed())).await
    }

    pub async fn next(&mut self) -> Exchange {
        self.requests.recv().await.unwrap()
    }

    pub async fn expect(&mut self, operation: &str) -> Exchange {
        let request = self.next().await;
        assert_eq!(request.operation(), operation);
        request
    }

    pub fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }

    async fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (arrivals, requests) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            for connection in 0.. {
                let (socket, _) = listener.accept().await.unwrap();
                socket.set_nodelay(true).unwrap();
                tokio::spawn(serve(socket, tls.clone(), connection, arrivals.clone()));
            }
        });
        Self { url, requests }
    }
}

impl Exchange {
    pub fn header(&self, name: &str) -> &str {
        self.head.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn operation(&self) -> &str {
        self.header("x-amz-target").rsplit('.').next().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// The access key id and the region in the signature.
    pub fn signer(&self) -> (&str, &str) {
        let (_, scope) = self.header("authorization").split_once("Credential=").unwrap();
        let scope: Vec<_> = scope.split('/').collect();
        (scope[0], scope[2])
    }

    pub fn reply(&mut self, body: Value) {
        self.reply_with(200, body.to_string());
    }

    pub fn refuse(&mut self, code: &str, message: &str) {
        self.reply_with(400, json!({ "__type": code, "message": message }).to_string());
    }

    pub fn reply_with(&mut self, status: u16, body: impl Into<Bytes>) {
        self.begin(status);
        self.write(body);
        self.reply_body = None;
    }

    pub fn begin(&mut self, status: u16) {
        let head = Response::builder().status(status).header("x-amzn-requestid", "request-1");
        let head = head.header("date", DATE).body(()).unwrap();
        self.reply_head.take().unwrap().send(head).ok();
    }

    pub fn write(&self, bytes: impl Into<Bytes>) {
        self.reply_body.as_ref().unwrap().send(Ok(Frame::data(bytes.into()))).ok();
    }

    /// Breaks off the reply: on HTTP/2, with RST_STREAM.
    pub fn reset(&self) {
        self.reply_body.as_ref().unwrap().send(Err(io::Error::other("reset"))).ok();
    }

    pub fn suffer(&self, mishap: Mishap) {
        self.mishaps.send(mishap).unwrap();
    }

    /// Waits for the client to give up the reply.
    pub async fn abandoned(&self) {
        self.reply_body.as_ref().unwrap().closed().await;
    }
}

async fn serve(
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    connection: usize,
    arrivals: UnboundedSender<Exchange>,
) {
    let (mishaps, mut befallen) = mpsc::unbounded_channel();
    let service = service_fn(move |request: Request<Incoming>| {
        let (arrivals, mishaps) = (arrivals.clone(), mishaps.clone());
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
            let (reply_head, begun) = oneshot::channel();
            let (reply_body, mut frames) = mpsc::unbounded_channel();
            let (reply_head, reply_body) = (Some(reply_head), Some(reply_body));
            arrivals
                .send(Exchange { head, body, connection, reply_head, reply_body, mishaps })
                .ok();
            let frames = StreamBody::new(stream::poll_fn(move |task| frames.poll_recv(task)));
            io::Result::Ok(begun.await.map_err(io::Error::other)?.map(|()| frames))
        }
    });
    let Some(tls) = tls else {
        http1::Builder::new().serve_connection(TokioIo::new(socket), service).await.ok();
        return;
    };
    let Ok(socket) = tls.accept(socket).await else { return };
    let builder = http2::Builder::new(TokioExecutor::new());
    let mut serving = pin!(builder.serve_connection(TokioIo::new(socket), service));
    loop {
        tokio::select! {
            _ = &mut serving => return,
            Some(mishap) = befallen.recv() => match mishap {
                Mishap::GoAway => serving.as_mut().graceful_shutdown(),
                Mishap::Cut => return,
                Mishap::Silence => pending().await,
            },
        }
    }
}

fn self_signed() -> TlsAcceptor {
    let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
        -keyout key.pem -out certificate.pem";
    let mut openssl = Command::new("openssl");
    let made = openssl.args(options.split(' ')).current_dir(in_home("")).output();
    assert!(made.expect("these tests need openssl").status.success());
    set_env("SSL_CERT_FILE", in_home("certificate.pem"));
    let certificate = CertificateDer::from_pem_file(in_home("certificate.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(in_home("key.pem")).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![certificate], key).unwrap();
    config.alpn_protocols = vec![b"h2".into()];
    Arc::new(config).into()
}
