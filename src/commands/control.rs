//! `start` and `stop`.

use std::time::Instant;

use anyhow::{Result, ensure};
use memoryd_protocol::Stop;

use super::context::Context;
use crate::connect::{self, DAEMON_TIMEOUT, NoResponse, POLL_INTERVAL, Role};
use crate::service::Manager;

pub async fn start(context: &Context) -> Result<()> {
    context.client().await?;
    let socket = context.settings.sockets.chosen.display().to_string();
    context.show(&serde_json::json!({"socket": socket}), |_| Ok(format!("The daemon is running on {socket}")))
}

/// Returns the pid of the daemon that was running.
pub async fn stop_daemon(context: &Context) -> Result<Option<u64>> {
    let (settings, running) = (&context.settings, context.settings.running_daemon());
    // Connecting to a service's socket would start a daemon.
    if running.is_none() && Manager::for_store(settings).is_some() {
        return Ok(None);
    }
    let pid = match (
        connect::to_running(settings, Role::owner().with_reserve().with_short_timeout()).await,
        running,
    ) {
        (Ok(Some(client)), _) => Some(client.stop(&Stop {}).await?.pid),
        (Ok(None), _) => return Ok(None),
        (Err(error), Some(daemon)) if error.is::<NoResponse>() => {
            daemon.terminate().map(|()| daemon.pid())?
        }
        (Err(error), _) => return Err(error),
    };
    let deadline = Instant::now() + DAEMON_TIMEOUT;
    // Another command may start a new daemon at once, so this waits for that one process to end.
    while settings.running_daemon().is_some_and(|daemon| daemon.pid() == pid) {
        ensure!(
            Instant::now() < deadline,
            "the daemon has not stopped after {} seconds",
            DAEMON_TIMEOUT.as_secs()
        );
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(pid)
}

pub async fn stop(context: &Context) -> Result<()> {
    let pid = stop_daemon(context).await?;
    context.show(&serde_json::json!({"pid": pid}), |_| {
        Ok(pid
            .map_or_else(|| "No daemon was running".into(), |pid| format!("Stopped the daemon (pid {pid})")))
    })
}
