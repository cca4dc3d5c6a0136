//! Alerts: each second it looks for trouble, and tells once of what has lasted and of what has passed.

mod command;
mod troubles;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use memoryd_engine::Engine;
use memoryd_protocol::{Alert, AlertKind, AlertState, Millis};
use tokio::sync::watch;

pub use self::troubles::free_mb;
use self::troubles::{Lookout, Trouble};
use crate::output;
use crate::settings::Alerting;

const TICK: Duration = Duration::from_secs(1);
/// A trouble that comes back within this has not passed.
const CALM_MS: Millis = 5000;

/// How long a trouble must last to be an alert.
fn hold_ms(kind: AlertKind) -> Millis {
    match kind {
        AlertKind::LowDisk | AlertKind::BackupFailed => 0,
        AlertKind::TaskFailing | AlertKind::BackendUnreachable => 3000,
        AlertKind::RamPressure => 10_000,
        AlertKind::Backlog => 120_000,
    }
}

struct Case {
    first_seen: Millis,
    last_seen: Millis,
    alert: Option<Alert>,
}

#[derive(Default)]
struct Cases(BTreeMap<(AlertKind, Option<String>), Case>);

impl Cases {
    /// Gives the alerts that stand.
    fn update(&mut self, troubles: Vec<Trouble>, now: Millis) -> Vec<Alert> {
        let mut earlier = std::mem::take(&mut self.0);
        for Trouble { kind, subject, message } in troubles {
            let key = (kind, subject.clone());
            let mut case =
                earlier.remove(&key).unwrap_or(Case { first_seen: now, last_seen: now, alert: None });
            (case.first_seen, case.last_seen) = (case.first_seen.min(now), now);
            if now - case.first_seen >= hold_ms(kind) {
                case.alert.get_or_insert(Alert {
                    kind,
                    subject,
                    state: AlertState::Raised,
                    message,
                    since: now,
                });
            }
            self.0.insert(key, case);
        }
        let has_yet_to_calm =
            |case: &Case| case.alert.is_some() && (0..CALM_MS).contains(&(now - case.last_seen));
        self.0.extend(earlier.into_iter().filter(|(_, case)| has_yet_to_calm(case)));
        self.0.values().filter_map(|case| case.alert.clone()).collect()
    }
}

pub async fn run(engine: Engine, data: PathBuf, settings: watch::Receiver<Alerting>) {
    let (mut lookout, mut cases, mut standing) = (Lookout::new(data), Cases::default(), Vec::new());
    let commands = command::Queue::start();
    loop {
        let (alerting, now) = (settings.borrow().clone(), engine.now());
        if let Ok(troubles) = lookout.look(&engine, &alerting, now).await {
            let before = std::mem::replace(&mut standing, cases.update(troubles, now));
            for alert in Alert::changes(&before, &standing) {
                let message = output::harmless(&alert.message);
                match alert.state {
                    AlertState::Raised => tracing::warn!(kind = %alert.kind, "alert raised: {message}"),
                    AlertState::Cleared => tracing::info!(kind = %alert.kind, "alert cleared: {message}"),
                }
                alerting.command.iter().for_each(|command| commands.push(command, &alert));
            }
            if before != standing {
                engine.set_alerts(standing.clone());
            }
        }
        tokio::time::sleep(TICK).await;
    }
}
