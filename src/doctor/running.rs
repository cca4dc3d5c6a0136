//! The checks that query a running daemon.

use memoryd_client::Client;
use memoryd_embed::Provider;
use memoryd_protocol::{AlertKind, DaemonInfo, Info, ModelState, Recall, Stats, Verify};

use super::advice::{FIX_DAMAGE, FIX_KEY, FIX_LANGUAGE, FIX_SERVER, NO_MODEL, NOT_ENGLISH, model_fix};
use super::report::Report;
use crate::daemon::key;
use crate::output;
use crate::settings::{KeySource, Settings};

/// Every record of a store up to this size is opened, which takes about a second. In a larger store, only the
/// damage that reads have met is reported.
const VERIFIED_BYTES: u64 = 128 << 20;

pub async fn check(settings: &Settings, client: &Client, report: &mut Report) {
    check_alerts(client, report).await;
    if let Some(notice) = client.outdated_daemon() {
        report.warn("socket", notice, "run `memoryd stop`");
    }
    match client.info(&Info {}).await {
        Ok(info) => {
            for notice in &info.notices {
                report.warn("settings", notice, "correct it, or run `memoryd stop`");
            }
            check_backends(&info, report);
            check_model(settings, client, &info, report).await;
            if info.needs_multilingual_model == Some(true) {
                report.warn("model", NOT_ENGLISH, FIX_LANGUAGE);
            }
        }
        Err(error) => {
            report.fault("backends", error, "check that the backend runs; `memoryd verify` finds damage")
        }
    }
    // The running daemon has its key in RAM, but the next daemon must be able to read it too.
    if let Ok(keyrings) = key::stored_keyrings(settings) {
        match key::read_and_verify(settings, &keyrings) {
            Ok(Some(_)) => report.ok("key", format!("{} opens the store", settings.key)),
            Ok(None) => report.ok("key", "nothing is stored persistently, so no key is needed"),
            Err(error) if matches!(settings.key, KeySource::File(_)) => report.fault(
                "key",
                error,
                "before this daemon stops, put your copy of the key back, or run `memoryd key rotate` to save \
                 the key again; if neither works, run `memoryd export`",
            ),
            Err(error) => report.fault(
                "key",
                error,
                &format!("run `memoryd export` while this daemon runs; then {FIX_KEY}"),
            ),
        }
    }
}

async fn check_alerts(client: &Client, report: &mut Report) {
    let stats = match client.stats(&Stats { all_users: Some(true) }).await {
        Ok(stats) => stats,
        Err(error) => {
            return report.warn(
                "alerts",
                error,
                "unset MEMORYD_TOKEN, so that the master key is used instead",
            );
        }
    };
    if stats.disk_bytes.is_some_and(|bytes| bytes <= VERIFIED_BYTES) {
        check_records(client, report).await;
    }
    let alerts = stats.alerts.unwrap_or_default();
    if alerts.is_empty() {
        report.ok("alerts", "none");
    }
    for alert in alerts {
        let (check, fix) = match alert.kind {
            // The disk and the key have checks of their own.
            AlertKind::LowDisk | AlertKind::KeyMissing => continue,
            AlertKind::Damage if report.has("records") => continue,
            AlertKind::Damage => ("records", FIX_DAMAGE),
            AlertKind::BackendUnreachable => ("backends", FIX_SERVER),
            AlertKind::RamPressure => {
                ("alerts", "raise `memory_limit_mb` in config.toml, or archive old memories")
            }
            AlertKind::Backlog => {
                ("alerts", "check that the model works; or write more slowly, or with `embed: false`")
            }
            AlertKind::TaskFailing => {
                ("alerts", "fix the cause in the message; `memoryd verify --repair` repairs damage")
            }
            AlertKind::BackupFailed => {
                ("alerts", "check that `backup.to` can be written; it is tried again in 5 minutes")
            }
        };
        report.fault(check, alert.message, fix);
    }
}

async fn check_records(client: &Client, report: &mut Report) {
    // The check of the backends reports a store that cannot be read at all.
    let Ok(verified) = client.verify(&Verify::default()).await else { return };
    match verified.damage.first() {
        None => report.ok("records", format!("all {} open", verified.records)),
        Some(damage) => report.fault("records", output::damage(damage), FIX_DAMAGE),
    }
}

fn check_backends(info: &DaemonInfo, report: &mut Report) {
    if report.has("backends") {
        return;
    }
    let mut backends: Vec<_> =
        info.tiers.iter().map(|it| (it.url.as_ref().unwrap_or(&it.backend), &it.detail)).collect();
    backends.sort();
    backends.dedup();
    for (backend, why_not_durable) in backends {
        match why_not_durable {
            None => report.ok("backends", format!("{backend} is open, and durable")),
            Some(why) => {
                let fix = "if that is not intended, change the server's settings, or run `memoryd migrate`";
                report.warn("backends", format!("{backend} can lose writes: {why}"), fix);
            }
        }
    }
}

async fn check_model(settings: &Settings, client: &Client, info: &DaemonInfo, report: &mut Report) {
    if matches!(settings.embedding.provider, Provider::None) {
        return report.ok("model", NO_MODEL);
    }
    if info.model.state == ModelState::Downloading {
        return report.warn(
            "model",
            format!("{} is being downloaded", info.model.name),
            "wait; recall is by keyword meanwhile",
        );
    }
    // The model is loaded on first use, so only a real query shows that it works.
    let recall = Recall { peek: Some(true), fields: Some(Vec::new()), ..Recall::query("a test") };
    match client
        .recall(&recall)
        .await
        .map_or_else(|error| Some(error.to_string()), |recalled| recalled.notice)
    {
        None => report.ok("model", format!("{} works", info.model.name)),
        Some(problem) => report.fault("model", format!("a recall {problem}"), model_fix(settings)),
    }
}
