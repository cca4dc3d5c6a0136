//! `start` and `stop`.

use std::time::Instant;

use anyhow::{Result, ensure};
use memoryd_protocol::Stop;

use super::Context;
use crate::connect::{self, PATIENCE, POLL, Role};
use crate::lock::Lock;

impl Context {
    pub(super) async fn start(&self) -> Result<()> {
        self.client().await?;
        let socket = self.settings.socket.display().to_string();
        self.show(&serde_json::json!({"socket": socket}), |_| {
            Ok(format!("The daemon is running on {socket}"))
        })
    }

    /// Gives the pid of the daemon that was running.
    pub(super) async fn stop_daemon(&self) -> Result<Option<u64>> {
        let pid = match connect::to_running(&self.settings, Role::Owner).await? {
            Some(client) => Some(client.stop(&Stop {}).await?.pid),
            None => None,
        };
        let deadline = Instant::now() + PATIENCE;
        // Another command may start a new daemon at once, so it is this one's end that is awaited.
        while Lock::holder(&self.settings.socket_lock())
            .is_some_and(|holder| pid.is_none() || holder.pid() == pid)
        {
            ensure!(
                Instant::now() < deadline,
                "the daemon has not stopped after {} seconds",
                PATIENCE.as_secs()
            );
            tokio::time::sleep(POLL).await;
        }
        Ok(pid)
    }

    pub(super) async fn stop(&self) -> Result<()> {
        let pid = self.stop_daemon().await?;
        self.show(&serde_json::json!({"pid": pid}), |_| {
            Ok(pid.map_or_else(
                || "No daemon was running".into(),
                |pid| format!("Stopped the daemon (pid {pid})"),
            ))
        })
    }
}
