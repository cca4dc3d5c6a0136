//! Runs `alerts.command` for one alert at a time. The alert is passed in variables, so the shell never parses
//! it.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use memoryd_protocol::Alert;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;
use tokio::sync::mpsc;

use crate::output;

const MAX_QUEUED: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Queue(mpsc::Sender<(String, Alert)>);

impl Queue {
    pub fn start() -> Self {
        let (queue, mut waiting) = mpsc::channel::<(String, Alert)>(MAX_QUEUED);
        tokio::spawn(async move {
            while let Some((command, alert)) = waiting.recv().await {
                if let Err(error) = run(&command, &alert).await {
                    tracing::warn!(kind = %alert.kind, "`alerts.command` failed: {error}");
                }
            }
        });
        Self(queue)
    }

    pub fn push(&self, command: &str, alert: &Alert) {
        if self.0.try_send((command.into(), alert.clone())).is_err() {
            tracing::warn!(kind = %alert.kind, "`alerts.command` is skipped, since {MAX_QUEUED} runs of it are waiting");
        }
    }
}

async fn run(command: &str, alert: &Alert) -> Result<()> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::null()).process_group(0);
    shell.envs([
        ("MEMORYD_ALERT", alert.kind.to_string()),
        ("MEMORYD_ALERT_STATE", alert.state.to_string()),
        ("MEMORYD_ALERT_SUBJECT", output::escape_controls(alert.subject.as_deref().unwrap_or_default())),
        ("MEMORYD_ALERT_MESSAGE", output::escape_controls(&alert.message)),
    ]);
    let mut child = shell.kill_on_drop(true).spawn()?;
    let Ok(status) = tokio::time::timeout(TIMEOUT, child.wait()).await else {
        if let Some(group) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process_group(group, Signal::KILL).ok();
        }
        bail!("it did not finish in {} seconds", TIMEOUT.as_secs());
    };
    let status = status?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}
