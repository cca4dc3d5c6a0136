//! Authenticates requests. Only the first browser that presents the link's token gets access.
//!
//! The browser exchanges the token for a key, and sends the key in a header. A cookie would be sent to every
//! port of 127.0.0.1.

use memoryd_client::protocol::Digest;
use memoryd_loopback::Request;
use memoryd_loopback::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN};
use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};

/// Secrets are compared by their digests, so that the comparison's timing reveals nothing.
enum ExpectedSecret {
    Token(Digest),
    Key(Digest),
}

pub struct Authenticator(Mutex<ExpectedSecret>);

fn new_secret() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

fn presents(request: &Request, secret: &Digest) -> bool {
    let presented = header(request, AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer "));
    presented.is_some_and(|presented| Digest::of(presented) == *secret)
}

pub fn is_from_own_page(request: &Request) -> bool {
    let origin = header(request, ORIGIN).and_then(|origin| origin.strip_prefix("http://"));
    origin.is_some() && origin == header(request, HOST)
}

impl Authenticator {
    /// Also returns the single-use token for the link.
    pub fn new() -> (Self, String) {
        let token = new_secret();
        (Self(Mutex::new(ExpectedSecret::Token(Digest::of(&token)))), token)
    }

    pub fn exchange_token(&self, request: &Request) -> Option<String> {
        let mut expected = self.0.lock();
        let key = matches!(&*expected, ExpectedSecret::Token(token) if presents(request, token))
            .then(new_secret)?;
        *expected = ExpectedSecret::Key(Digest::of(&key));
        Some(key)
    }

    pub fn is_authorised(&self, request: &Request) -> bool {
        matches!(&*self.0.lock(), ExpectedSecret::Key(key) if presents(request, key))
    }
}
