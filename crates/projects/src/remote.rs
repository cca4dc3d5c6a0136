//! Reads the URL of a git remote.

use std::path::Path;

use memoryd_client::protocol::Name;

/// Returns the path that the URL stands for, if the remote is on this machine.
pub fn local_path(url: &str) -> Option<&Path> {
    let is_remote = url.split_once(':').is_some_and(|(host, _)| !host.contains('/'));
    url.strip_prefix("file://").or(Some(url).filter(|_| !is_remote)).map(Path::new)
}

/// Returns the host and path of a remote, so that its SSH and HTTPS URLs are equal. Any password is left out.
pub fn normalise(url: &str) -> Option<Name> {
    if local_path(url).is_some() {
        return None;
    }
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => url.split_once(':')?,
    };
    let host = authority.rsplit('@').next()?.split(':').next()?;
    let host = host.trim_start_matches("www.").trim_start_matches("ssh.");
    let path =
        path.split(['?', '#']).next()?.trim_matches('/').trim_end_matches(".git").trim_end_matches('/');
    Some(format!("{host}/{path}").to_lowercase().into())
}

/// Returns the repository's own name, which is the last part of a normalised URL.
pub fn repository_name(origin: &str) -> Option<&str> {
    origin.rsplit_once('/').map(|(_, name)| name)
}
