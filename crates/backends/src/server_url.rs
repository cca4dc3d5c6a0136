//! A server's URL, split so that its password can be kept out of every message.
//!
//! The url crate cannot parse these URLs, because they can name several hosts or none.

use std::fmt;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const DEFAULT_STORE: &str = "default";
/// With memoryd's prefix and suffixes, a table name then stays within PostgreSQL's limit of 63 bytes.
const STORE_NAME_BYTES: usize = 32;
/// An option is never displayed if its name contains one of these words.
const SECRET_OPTIONS: [&str; 4] = ["pass", "secret", "token", "properties"];

/// The parts of a URL. Each part stays percent-encoded.
#[derive(Clone, PartialEq, Eq)]
pub struct ServerUrl {
    pub scheme: String,
    pub user: String,
    pub password: String,
    pub hosts: String,
    pub path: String,
    pub options: Vec<(String, String)>,
    /// The name that separates this store from others in the same database.
    pub store: String,
}

pub fn percent_decode(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into_owned()
}

pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn split_at_first(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

impl ServerUrl {
    /// `rest` is the text after `://`.
    pub fn parse(scheme: String, rest: &str) -> Result<Self, String> {
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if tail.contains('@') {
            return Err("the URL has an @ after a / or a ?; in a password write those as %2F and %3F, \
                        and in an option write @ as %40"
                .into());
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = split_at_first(login, ':');
        let (path, query) = split_at_first(tail, '?');
        // A password with no host after it would be mistaken for a port, and displayed.
        let has_bad_port = |host: &str| {
            let port = split_at_first(host.rsplit(']').next().unwrap_or(host), ':').1;
            !port.is_empty() && port.parse::<u16>().is_err()
        };
        if hosts.split(',').any(has_bad_port) {
            return Err("the URL's port is not a number from 0 to 65535".into());
        }
        let mut options = Vec::new();
        let mut store = DEFAULT_STORE.to_owned();
        for (name, value) in query.split('&').filter(|it| !it.is_empty()).map(|it| split_at_first(it, '=')) {
            match name.eq_ignore_ascii_case("store") {
                true => store = value.to_lowercase(),
                false => options.push((name.into(), value.into())),
            }
        }
        let is_plain = store.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || !(1..=STORE_NAME_BYTES).contains(&store.len()) {
            return Err(format!("the URL's `store` takes up to {STORE_NAME_BYTES} letters, digits and _"));
        }
        Ok(Self {
            scheme,
            user: user.into(),
            password: percent_encode(&percent_decode(password)),
            hosts: hosts.into(),
            path: path.trim_start_matches('/').into(),
            options,
            store,
        })
    }

    /// Returns the URL for a driver: with the password, and without the `store` option.
    pub fn url(&self) -> String {
        let Self { scheme, user, password, hosts, path, options, .. } = self;
        let login = match (user.is_empty(), password.is_empty()) {
            (true, true) => String::new(),
            (false, true) => format!("{user}@"),
            (_, false) => format!("{user}:{password}@"),
        };
        let options: Vec<_> = options.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let query = if options.is_empty() { String::new() } else { format!("?{}", options.join("&")) };
        let slash = if path.is_empty() && query.is_empty() { "" } else { "/" };
        format!("{scheme}://{login}{hosts}{slash}{path}{query}")
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = Self { password: String::new(), ..self.clone() };
        shown.options.retain(|(name, _)| !SECRET_OPTIONS.iter().any(|it| name.to_lowercase().contains(it)));
        shown.options.extend((self.store != DEFAULT_STORE).then(|| ("store".into(), self.store.clone())));
        formatter.write_str(&shown.url())
    }
}
