//! `memoryd ui`: a web page that is built into the binary, and the server that connects it to the daemon.
//!
//! This crate depends on client, briefing, projects, formats and loopback. Start at [`Viewer`]. `auth`
//! authenticates requests, `relay` turns them into operations, and the page itself is in `page/`.

mod assets;
mod auth;
mod preview;
mod relay;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use memoryd_loopback::header::HeaderValue;
use memoryd_loopback::{Listener, Method, Request, Response, StatusCode, read_body, refuse, respond};
use serde_json::{Value, json};

use crate::auth::Authenticator;
pub use crate::relay::{Daemon, Invocation};

const MAX_REQUEST_BYTES: usize = 8 << 20;

/// Trusted types make the browser refuse to turn any string into markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Viewer {
    listener: Listener,
    auth: Authenticator,
    daemon: Daemon,
    /// The viewer's URL, which works for one browser only.
    pub link: String,
}

impl Viewer {
    /// If `port` is 0, the system picks a free port.
    pub async fn listen(port: u16, daemon: Daemon) -> Result<Self> {
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, port).into()).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let (auth, token) = Authenticator::new();
        // A browser never sends the part after `#` to a server.
        Ok(Self { link: format!("http://{}/#token={token}", listener.address), listener, auth, daemon })
    }

    pub async fn serve(self) -> Infallible {
        let shared = Arc::new((self.auth, self.daemon));
        let answer = move |request| {
            let shared = Arc::clone(&shared);
            async move {
                let mut response = answer(&shared.0, &shared.1, request).await;
                for (name, value) in HEADERS {
                    response.headers_mut().insert(name, HeaderValue::from_static(value));
                }
                response
            }
        };
        self.listener.serve(answer).await
    }
}

fn reply(body: &Value) -> Response {
    respond(StatusCode::OK, "application/json", body.to_string())
}

async fn answer(auth: &Authenticator, daemon: &Daemon, request: Request) -> Response {
    let path = request.uri().path().to_owned();
    match (request.method(), path.strip_prefix("/api/")) {
        (&Method::GET, None) => assets::serve(&path),
        (&Method::POST, Some(_)) if !auth::is_from_own_page(&request) => {
            refuse(StatusCode::FORBIDDEN, "The Origin header must match the viewer's address.")
        }
        (&Method::POST, Some("open")) => match auth.exchange_token(&request) {
            Some(key) => reply(&json!({"ok": {"key": key}})),
            None => refuse(StatusCode::UNAUTHORIZED, "This link has been used, or is from an earlier run."),
        },
        (&Method::POST, Some(_)) if !auth.is_authorised(&request) => {
            refuse(StatusCode::UNAUTHORIZED, "This browser has not been let in.")
        }
        (&Method::POST, Some(op)) => match read_body(request, MAX_REQUEST_BYTES).await {
            Some(body) => reply(&match daemon.relay(op, &body).await {
                Ok(answer) => json!({"ok": answer}),
                Err(error) => json!({"error": error}),
            }),
            None => refuse(StatusCode::PAYLOAD_TOO_LARGE, "The viewer takes requests of up to 8 MiB."),
        },
        _ => refuse(StatusCode::METHOD_NOT_ALLOWED, "Files take GET, and /api/ takes POST."),
    }
}
