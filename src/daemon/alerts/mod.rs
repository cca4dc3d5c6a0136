//! Checks for problems every second. An alert is raised once when a problem persists, and cleared once when it
//! ends.

mod command;
mod conditions;

use std::collections::BTreeMap;
use std::path::PathBuf;

use memoryd_engine::Engine;
use memoryd_protocol::{Alert, AlertKind, AlertState, Millis};
use tokio::sync::watch;

pub use self::conditions::free_mb;
use self::conditions::{Condition, Monitor};
use crate::output;
use crate::settings::Alerting;

/// An alert is cleared only after its condition has been absent for this long.
const CLEAR_DELAY_MS: Millis = 5000;

/// How long a condition must last before its alert is raised.
fn raise_delay_ms(kind: AlertKind) -> Millis {
    match kind {
        AlertKind::LowDisk | AlertKind::BackupFailed | AlertKind::Damage | AlertKind::KeyMissing => 0,
        AlertKind::TaskFailing | AlertKind::BackendUnreachable => 3000,
        AlertKind::RamPressure => 10_000,
        AlertKind::Backlog => 120_000,
    }
}

struct Tracked {
    first_seen: Millis,
    last_seen: Millis,
    alert: Option<Alert>,
}

#[derive(Default)]
struct Tracker(BTreeMap<(AlertKind, Option<String>), Tracked>);

impl Tracker {
    /// Records the current conditions, and returns the active alerts.
    fn update(&mut self, conditions: Vec<Condition>, now: Millis) -> Vec<Alert> {
        let mut earlier = std::mem::take(&mut self.0);
        for Condition { kind, subject, message } in conditions {
            let key = (kind, subject.clone());
            let mut tracked =
                earlier.remove(&key).unwrap_or(Tracked { first_seen: now, last_seen: now, alert: None });
            (tracked.first_seen, tracked.last_seen) = (tracked.first_seen.min(now), now);
            if now - tracked.first_seen >= raise_delay_ms(kind) {
                tracked.alert.get_or_insert(Alert {
                    kind,
                    subject,
                    state: AlertState::Raised,
                    message,
                    since: now,
                });
            }
            self.0.insert(key, tracked);
        }
        let is_still_active = |tracked: &Tracked| {
            tracked.alert.is_some() && (0..CLEAR_DELAY_MS).contains(&(now - tracked.last_seen))
        };
        self.0.extend(earlier.into_iter().filter(|(_, tracked)| is_still_active(tracked)));
        self.0.values().filter_map(|tracked| tracked.alert.clone()).collect()
    }
}

pub async fn run(engine: Engine, data: PathBuf, settings: watch::Receiver<Alerting>) {
    engine.ticker().run(check_every_tick(engine.clone(), data, settings)).await.ok();
}

async fn check_every_tick(engine: Engine, data: PathBuf, settings: watch::Receiver<Alerting>) {
    let mut monitor = Monitor::new(data);
    let mut tracker = Tracker::default();
    let mut active = Vec::new();
    let commands = command::Queue::start();
    loop {
        let (alerting, now) = (settings.borrow().clone(), engine.now());
        if let Ok(conditions) = monitor.check(&engine, &alerting, now).await {
            let before = std::mem::replace(&mut active, tracker.update(conditions, now));
            for alert in Alert::changes(&before, &active) {
                let message = output::escape_controls(&alert.message);
                match alert.state {
                    AlertState::Raised => tracing::warn!(kind = %alert.kind, "alert raised: {message}"),
                    AlertState::Cleared => tracing::info!(kind = %alert.kind, "alert cleared: {message}"),
                }
                if let Some(command) = &alerting.command {
                    commands.push(command, &alert);
                }
            }
            if before != active {
                engine.set_alerts(active.clone());
            }
        }
        engine.ticker().tick().await;
    }
}
