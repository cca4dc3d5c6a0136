//! The daemon's side of a service manager: the passed socket, state notifications and the watchdog.

use std::os::unix::net::UnixListener;
use std::time::Instant;

use anyhow::{Context, Result};
use memoryd_client::folders::Folders;
use memoryd_protocol::Error;
use memoryd_server::Socket;
use sd_notify::NotifyState;

use crate::connect::{DAEMON_TIMEOUT, POLL_INTERVAL};
use crate::settings::{Settings, Sockets};

/// Takes the socket that systemd passed. Call it before any thread starts, since it clears environment
/// variables.
pub fn take_listener() -> Result<Option<UnixListener>> {
    listenfd::ListenFd::from_env().take_unix_listener(0).context("the socket that systemd has passed")
}

/// Stops a daemon that a command started while the manager was not running, such as under cron.
pub fn replace_background_daemon(settings: &Settings) {
    let background_pid =
        std::fs::read_to_string(&settings.pid_file).ok().and_then(|it| it.trim().parse().ok());
    let find = || {
        settings.running_daemon().filter(|daemon| daemon.pid().is_some() && daemon.pid() == background_pid)
    };
    let Some(daemon) = find() else { return };
    tracing::info!(pid = background_pid, "stopping the daemon that a command has started");
    let deadline = Instant::now() + DAEMON_TIMEOUT;
    daemon.terminate().ok();
    while find().is_some() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Writes the error to a file and sends it to waiting clients, since only the manager sees the daemon's output.
pub fn report_failed_start(error: &anyhow::Error, passed: Option<UnixListener>) -> Result<()> {
    let reason = format!("{error:#}");
    // Reading the settings may be what failed, so this does not use them.
    let sockets = Sockets::new(&Folders::find()?);
    sockets
        .prepare_standard_folder()
        .and_then(|()| Ok(std::fs::write(sockets.start_error_file(), &reason)?))
        .ok();
    let Some(listener) = passed else { return Ok(()) };
    let refusal = Error::unavailable(format!("the daemon did not start: {reason}"));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        memoryd_server::refuse_waiting(&Socket::inherit(listener)?, &refusal).await;
        Ok(())
    })
}

pub fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot report the daemon's state to systemd");
    }
}

/// Pings systemd's watchdog. It runs on a worker, so the pings stop if the runtime hangs.
pub async fn feed_watchdog() {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        notify(NotifyState::Watchdog);
        tokio::time::sleep(limit / 3).await;
    }
}
