//! Who may ask: the one browser that has shown the command's token.
//!
//! It gets a key for the token, and sends that in a header. A cookie would go to every port of 127.0.0.1.

use memoryd_client::protocol::Digest;
use memoryd_loopback::Request;
use memoryd_loopback::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN};
use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};

/// Secrets are compared by their digests, so that the time it takes tells nothing.
enum Awaited {
    Token(Digest),
    Key(Digest),
}

pub struct Gate(Mutex<Awaited>);

fn new_secret() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

fn shows(request: &Request, secret: &Digest) -> bool {
    let shown = header(request, AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer "));
    shown.is_some_and(|shown| Digest::of(shown) == *secret)
}

pub fn is_from_own_page(request: &Request) -> bool {
    let origin = header(request, ORIGIN).and_then(|origin| origin.strip_prefix("http://"));
    origin.is_some() && origin == header(request, HOST)
}

impl Gate {
    /// With its token.
    pub fn new() -> (Self, String) {
        let token = new_secret();
        (Self(Mutex::new(Awaited::Token(Digest::of(&token)))), token)
    }

    pub fn exchange_token(&self, request: &Request) -> Option<String> {
        let mut awaited = self.0.lock();
        let key = matches!(&*awaited, Awaited::Token(token) if shows(request, token)).then(new_secret)?;
        *awaited = Awaited::Key(Digest::of(&key));
        Some(key)
    }

    pub fn admits(&self, request: &Request) -> bool {
        matches!(&*self.0.lock(), Awaited::Key(key) if shows(request, key))
    }
}
