//! `start`, `status` and `stop`.

use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use jiff::SignedDuration;
use memoryd_protocol::{DaemonInfo, Info, ModelState, Stop, TierInfo};

use super::Context;
use crate::connect::{self, PATIENCE, POLL, Role};
use crate::lock::Lock;
use crate::{output, time};

impl Context {
    pub(super) async fn start(&self) -> Result<()> {
        self.client().await?;
        let socket = self.settings.socket.display().to_string();
        self.show(&serde_json::json!({"socket": socket}), |_| {
            Ok(format!("The daemon is running on {socket}"))
        })
    }

    pub(super) async fn status(&self) -> Result<()> {
        let socket = self.settings.socket.display();
        let client = connect::to_running(&self.settings, Role::Bearer)
            .await?
            .with_context(|| format!("no daemon is running on {socket}"))?;
        self.show(&client.info(&Info {}).await?, |info| {
            let uptime = SignedDuration::from_secs((info.uptime_ms / 1000) as i64);
            let rows = [
                ("daemon", format!("running for {uptime:#}, version {}, pid {}", info.version, info.pid)),
                ("socket", socket.to_string()),
                ("model", describe_model(info)),
                ("user", info.user.as_str().to_owned()),
                (
                    "memories",
                    format!(
                        "{}, of which {} still to embed; {} more hidden, not yet freed",
                        info.memories, info.unembedded, info.expired
                    ),
                ),
            ];
            let tiers = info.tiers.iter().map(|tier| {
                let TierInfo { memories, backend, version, durability, .. } = tier;
                let detail = tier.detail.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                let url = tier.url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
                (tier.tier.as_str(), format!("{memories} in {backend} {version}{url} ({durability}{detail})"))
            });
            let tiers = output::table(tiers);
            let ram = format!("{} MB of {} MB", info.ram.resident_mb, info.ram.limit_mb);
            let tasks = output::table(info.tasks.iter().map(|task| {
                let last_run = task.last_run.map(|at| time::local(at, "%H:%M:%S  ")).unwrap_or_default();
                (&*task.name, last_run + &task.result)
            }));
            let notices = info.notices.iter().map(|notice| ("settings", notice.clone()));
            Ok(output::table(
                rows.into_iter().chain([("by tier", tiers), ("RAM", ram), ("tasks", tasks)]).chain(notices),
            ))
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

fn describe_model(DaemonInfo { model, .. }: &DaemonInfo) -> String {
    let detail = model.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
    let meanwhile = if model.state == ModelState::Ready { "" } else { "; recall is by keyword only" };
    format!("{}, {}{detail}{meanwhile}", model.name, model.state)
}
