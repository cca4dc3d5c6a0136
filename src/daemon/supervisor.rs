//! What the daemon takes from systemd, and tells it. Without systemd, none of it does anything.

use anyhow::{Context, Result};
use memoryd_server::Socket;
use sd_notify::NotifyState;

/// Call before any thread starts, since it clears the variables that name the socket.
pub fn take_listener() -> Result<Option<std::os::unix::net::UnixListener>> {
    listenfd::ListenFd::from_env().take_unix_listener(0).context("the socket that systemd has passed")
}

pub async fn listen(
    passed: Option<std::os::unix::net::UnixListener>,
    path: &std::path::Path,
) -> Result<Socket> {
    match passed {
        Some(listener) => Socket::inherit(listener),
        None => Socket::bind(path).await,
    }
    .with_context(|| format!("cannot listen on {}", path.display()))
}

pub fn tell(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "systemd cannot be told how the daemon stands");
    }
}

/// Runs on a worker, so the pings stop if the runtime hangs.
pub async fn feed_watchdog() {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        tell(NotifyState::Watchdog);
        tokio::time::sleep(limit / 3).await;
    }
}
