//! The HTTP server for the viewer and the metrics. It listens only on loopback, with bounded resources, and
//! by default answers only the OS user who runs it.
//!
//! This crate depends on no other memoryd crate. Start at [`Listener`].

mod peer;

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
pub use hyper::body::Bytes;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
pub use hyper::{Method, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// The time allowed for a request's headers to arrive, and then again for its body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<Full<Bytes>>;

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn refuse(status: StatusCode, reason: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{reason}\n"))
}

/// Returns `None` if the body is longer than `max_bytes`, or does not arrive in time.
pub async fn read_body(request: Request, max_bytes: usize) -> Option<Bytes> {
    let body = Limited::new(request.into_body(), max_bytes).collect();
    Some(tokio::time::timeout(READ_TIMEOUT, body).await.ok()?.ok()?.to_bytes())
}

/// Guards against DNS rebinding, in which a site points its own name at 127.0.0.1. Any port is accepted, so
/// that tunnels work.
fn has_loopback_host(request: &Request) -> Option<bool> {
    let authority: Authority = request.headers().get(HOST)?.to_str().ok()?.parse().ok()?;
    let host = authority.host().trim_matches(['[', ']']);
    Some(host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().ok()?.is_loopback())
}

const OTHER_USER: &str = "Only the OS user who runs memoryd may connect here.";

pub struct Listener {
    listener: TcpListener,
    admits_other_users: bool,
    pub address: SocketAddr,
}

impl Listener {
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        if !address.ip().is_loopback() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a loopback address"));
        }
        let listener = TcpListener::bind(address).await?;
        Ok(Self { address: listener.local_addr()?, listener, admits_other_users: false })
    }

    /// Without this, other OS users' requests are refused.
    pub fn admit_other_users(&mut self) {
        self.admits_other_users = true;
    }

    /// Serves requests until the future is dropped.
    pub async fn serve<F>(self, handler: impl Fn(Request) -> F + Clone + Send + 'static) -> Infallible
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let permit = Arc::clone(&permits).acquire_owned().await;
            let handler = handler.clone();
            let Ok((stream, peer)) = self.listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Self { address, admits_other_users, .. } = self;
            tokio::spawn(async move {
                let is_own = || tokio::task::spawn_blocking(move || peer::is_own(peer, address));
                let is_admitted = admits_other_users || is_own().await.unwrap_or(false);
                serve_connection(stream, is_admitted, handler).await;
                drop(permit);
            });
        }
    }
}

async fn serve_connection<F>(stream: TcpStream, is_admitted: bool, handler: impl Fn(Request) -> F)
where
    F: Future<Output = Response>,
{
    let service = service_fn(move |request| {
        let response = match (is_admitted, has_loopback_host(&request)) {
            (false, _) => Err(OTHER_USER),
            (true, Some(true)) => Ok(handler(request)),
            (true, _) => Err("Host must be localhost or a loopback address"),
        };
        async {
            Ok::<_, Infallible>(match response {
                Ok(response) => response.await,
                Err(reason) => refuse(StatusCode::FORBIDDEN, reason),
            })
        }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    drop(server.keep_alive(is_admitted).serve_connection(TokioIo::new(stream), service).await);
}
