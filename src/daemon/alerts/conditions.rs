//! Finds the conditions that can raise an alert. No message contains a user's name or text.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::Result;
use memoryd_engine::{Engine, Health};
use memoryd_protocol::{AlertKind, Millis};

use crate::settings::Alerting;

/// A backlog counts as shrinking if it is smaller than it was this long ago.
const BACKLOG_SPAN_MS: Millis = 60_000;
const BACKLOG_SAMPLES: usize = 64;

pub struct Condition {
    pub kind: AlertKind,
    pub subject: Option<String>,
    pub message: String,
}

/// Returns the free space on the disk that holds `path`, or would hold it.
pub fn free_mb(path: &Path) -> Option<u64> {
    let disk = path.ancestors().find_map(|path| rustix::fs::statvfs(path).ok())?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize) >> 20)
}

pub struct Monitor {
    data: PathBuf,
    backlogs: VecDeque<(Millis, u64)>,
}

impl Monitor {
    pub fn new(data: PathBuf) -> Self {
        Self { data, backlogs: VecDeque::new() }
    }

    fn is_shrinking(&mut self, backlog: u64, now: Millis) -> bool {
        self.backlogs.push_back((now, backlog));
        while self.backlogs.len() > BACKLOG_SAMPLES
            || self.backlogs.get(1).is_some_and(|(at, _)| now - at >= BACKLOG_SPAN_MS)
        {
            self.backlogs.pop_front();
        }
        self.backlogs.front().is_some_and(|&(_, earlier)| backlog < earlier)
    }

    pub async fn check(
        &mut self,
        engine: &Engine,
        alerting: &Alerting,
        now: Millis,
    ) -> Result<Vec<Condition>> {
        let Health { resident_mb, threshold_mb, backlog, tasks, unreachable, key_problem, losses } =
            engine.health().await?;
        let mut conditions = Vec::new();
        let mut add = |kind, subject, message| conditions.push(Condition { kind, subject, message });
        if resident_mb > threshold_mb {
            let message =
                format!("the daemon holds {resident_mb} MB of RAM, and cannot get down to {threshold_mb} MB");
            add(AlertKind::RamPressure, None, message);
        }
        if let Some(message) = key_problem {
            add(AlertKind::KeyMissing, None, message);
        }
        if let Some((first, others)) = losses.split_first() {
            let more =
                if others.is_empty() { "" } else { ". There is more damage, which `memoryd verify` lists" };
            add(AlertKind::Damage, None, format!("{}{more}", first.problem()));
        }
        if let Some(free_mb) = free_mb(&self.data).filter(|&free_mb| free_mb < alerting.min_free_mb) {
            add(
                AlertKind::LowDisk,
                None,
                format!("the disk of {} has {free_mb} MB free", self.data.display()),
            );
        }
        if !self.is_shrinking(backlog, now) && (1..=backlog).contains(&alerting.backlog) {
            let message = format!("{backlog} texts wait to be embedded, and their number is not falling");
            add(AlertKind::Backlog, None, message);
        }
        // While a server is unreachable, a failing `sharing` task would only repeat that alert.
        let is_worth_reporting = |name: &str| unreachable.is_empty() || !name.starts_with("sharing");
        for task in tasks.iter().filter(|task| task.failing && is_worth_reporting(&task.name)) {
            let kind = if &*task.name == "backup" { AlertKind::BackupFailed } else { AlertKind::TaskFailing };
            add(kind, Some(task.name.to_string()), format!("the {} task {}", task.name, task.result));
        }
        for (url, why) in unreachable {
            add(AlertKind::BackendUnreachable, Some(url), format!("a backend does not answer: {why}"));
        }
        Ok(conditions)
    }
}
