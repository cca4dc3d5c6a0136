//! `start` and `stop`.

use std::time::Instant;

use anyhow::{Result, ensure};
use memoryd_protocol::Stop;

use super::Context;
use crate::connect::{self, PATIENCE, POLL, Role, Unanswered};
use crate::service::Manager;

impl Context {
    pub(super) async fn start(&self) -> Result<()> {
        self.client().await?;
        let socket = self.settings.sockets.chosen.display().to_string();
        self.show(&serde_json::json!({"socket": socket}), |_| {
            Ok(format!("The daemon is running on {socket}"))
        })
    }

    /// Returns the pid of the daemon that was running.
    pub(super) async fn stop_daemon(&self) -> Result<Option<u64>> {
        let (settings, running) = (&self.settings, self.settings.running_daemon());
        // Connecting to a service's socket would start a daemon.
        if running.is_none() && Manager::in_charge(settings).is_some() {
            return Ok(None);
        }
        let pid =
            match (connect::to_running(settings, Role::owner().with_reserve().impatient()).await, running) {
                (Ok(Some(client)), _) => Some(client.stop(&Stop {}).await?.pid),
                (Ok(None), _) => return Ok(None),
                (Err(error), Some(daemon)) if error.is::<Unanswered>() => {
                    daemon.terminate().map(|()| daemon.pid())?
                }
                (Err(error), _) => return Err(error),
            };
        let deadline = Instant::now() + PATIENCE;
        // Another command may start a new daemon at once, so this waits for that one process to end.
        while settings.running_daemon().is_some_and(|daemon| daemon.pid() == pid) {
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
