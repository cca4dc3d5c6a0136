//! What a running daemon says of itself.

use memoryd_client::Client;
use memoryd_embed::Runner;
use memoryd_protocol::{AlertKind, DaemonInfo, Info, ModelState, Recall, Stats};

use super::Report;
use super::stopped::{MEND_KEY, MEND_SERVER, NO_MODEL, mend_model};
use crate::daemon::key;
use crate::settings::Settings;

pub async fn check(settings: &Settings, client: &Client, report: &mut Report) {
    check_alerts(client, report).await;
    client.outdated_daemon().inspect(|notice| report.warn("socket", notice, "run `memoryd stop`"));
    match client.info(&Info {}).await {
        Ok(info) => {
            info.notices
                .iter()
                .for_each(|it| report.warn("settings", it, "correct it, or run `memoryd stop`"));
            check_backends(&info, report);
            check_model(settings, client, &info, report).await;
        }
        Err(error) => {
            report.fault("backends", error, "see that the backend runs; `memoryd verify` finds damage")
        }
    }
    // The daemon has its key in RAM. The next one must find it too.
    if let Ok(keyrings) = key::stored_keyrings(settings) {
        match key::prove(settings, &keyrings) {
            Ok(Some(_)) => report.ok("key", format!("{} opens the store", settings.key)),
            Ok(None) => report.ok("key", "nothing that lasts is stored, so none is needed"),
            Err(error) => report.fault(
                "key",
                error,
                &format!("`memoryd export` while this daemon runs; then {MEND_KEY}"),
            ),
        }
    }
}

async fn check_alerts(client: &Client, report: &mut Report) {
    let alerts = match client.stats(&Stats { all_users: Some(true) }).await {
        Ok(figures) => figures.alerts.unwrap_or_default(),
        Err(error) => {
            return report.warn("alerts", error, "unset MEMORYD_TOKEN, so that the key is shown instead");
        }
    };
    if alerts.is_empty() {
        report.ok("alerts", "none");
    }
    for alert in alerts {
        let (check, mend) = match alert.kind {
            // The disk has a check of its own.
            AlertKind::LowDisk => continue,
            AlertKind::BackendUnreachable => ("backends", MEND_SERVER),
            AlertKind::RamPressure => {
                ("alerts", "raise `memory_limit_mb` in config.toml, or archive old memories")
            }
            AlertKind::Backlog => {
                ("alerts", "see that the model works; or write more slowly, or with `embed: false`")
            }
            AlertKind::TaskFailing => {
                ("alerts", "mend the cause that it names; `memoryd verify --repair` mends damage")
            }
            AlertKind::BackupFailed => {
                ("alerts", "see that `backup.to` can be written; it is tried again in 5 minutes")
            }
        };
        report.fault(check, alert.message, mend);
    }
}

fn check_backends(info: &DaemonInfo, report: &mut Report) {
    let mut backends: Vec<_> =
        info.tiers.iter().map(|it| (it.url.as_ref().unwrap_or(&it.backend), &it.detail)).collect();
    backends.sort();
    backends.dedup();
    for (backend, why_not_durable) in
        backends.into_iter().filter(|_| !report.has("backends")).collect::<Vec<_>>()
    {
        match why_not_durable {
            None => report.ok("backends", format!("{backend} is open, and durable")),
            Some(why) => {
                let mend = "if that is not meant, change the server's settings, or run `memoryd migrate`";
                report.warn("backends", format!("{backend} can lose writes: {why}"), mend);
            }
        }
    }
}

async fn check_model(settings: &Settings, client: &Client, info: &DaemonInfo, report: &mut Report) {
    if matches!(settings.embedding.runner, Runner::None) {
        return report.ok("model", NO_MODEL);
    }
    if info.model.state == ModelState::Downloading {
        return report.warn(
            "model",
            format!("{} is being downloaded", info.model.name),
            "wait; recall is by keyword meanwhile",
        );
    }
    // It is loaded at its first use, so only a use shows that it works.
    let recall = Recall { peek: Some(true), fields: Some(Vec::new()), ..Recall::query("a test") };
    match client
        .recall(&recall)
        .await
        .map_or_else(|error| Some(error.to_string()), |recalled| recalled.notice)
    {
        None => report.ok("model", format!("{} works", info.model.name)),
        Some(problem) => report.fault("model", format!("a recall {problem}"), mend_model(settings)),
    }
}
