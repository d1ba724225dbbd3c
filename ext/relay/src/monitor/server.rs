//! The HTTP side.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::{Board, metrics};

/// Callers must not use up the descriptors that the consumer needs.
const MOST_CONNECTIONS: usize = 64;
const LONGEST_CONNECTION: Duration = Duration::from_secs(5);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub async fn serve(listener: TcpListener, board: Arc<Board>) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = room.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let board = board.clone();
        let service = service_fn(move |request| {
            ready(Ok::<_, Infallible>(answer(&board, request.method(), request.uri().path())))
        });
        let exchange =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
        tokio::spawn(async move { drop((timeout(LONGEST_CONNECTION, exchange).await, permit)) });
    }
}

fn answer(board: &Board, method: &Method, path: &str) -> Response<String> {
    let (status, body) = match path {
        _ if ![Method::GET, Method::HEAD].contains(method) => {
            (StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n".into())
        }
        "/metrics" => match metrics::render(board) {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        },
        "/health" => match board.problems() {
            problems if problems.is_empty() => (StatusCode::OK, "ok\n".into()),
            problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
        },
        _ => (StatusCode::NOT_FOUND, "There are /metrics and /health.\n".into()),
    };
    Response::builder()
        .status(status)
        .header(ALLOW, "GET, HEAD")
        .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")
        .body(body)
        .expect("the headers are valid")
}
