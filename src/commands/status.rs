//! `status` shows the user's `info`, and the widest `stats` that the caller may see.

use anyhow::{Context as _, Result};
use indicatif::DecimalBytes;
use jiff::SignedDuration;
use memoryd_client::Error;
use memoryd_protocol::{Alert, Code, DaemonInfo, Figures, Info, ModelState, Stats, TierInfo};
use serde::Serialize;

use super::context::Context;
use crate::connect::{self, Role};
use crate::doctor::{FIX_LANGUAGE, NOT_ENGLISH};
use crate::hook::{Failure, recent_failures};
use crate::{output, time};

const MINUTE: &str = "%Y-%m-%d %H:%M";

#[derive(Serialize)]
struct Status {
    /// This needs the user's index, which cannot be loaded while a backend is unreachable.
    #[serde(flatten)]
    info: Option<DaemonInfo>,
    stats: Figures,
    hook_failures: Vec<Failure>,
}

type Rows = Vec<(&'static str, String)>;

fn describe_daemon(info: &DaemonInfo) -> Rows {
    let (uptime, model) = (SignedDuration::from_secs((info.uptime_ms / 1000) as i64), &info.model);
    let detail = model.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
    let meanwhile = if model.state == ModelState::Ready { "" } else { "; recall is by keyword only" };
    let backend = |tier: &TierInfo| {
        let TierInfo { backend, version, durability, .. } = tier;
        let detail = tier.detail.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let url = tier.url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
        format!("{backend} {version}{url} ({durability}{detail})")
    };
    let backends = match &info.tiers[..] {
        [first, others @ ..] if others.iter().all(|other| backend(other) == backend(first)) => backend(first),
        tiers => output::table(tiers.iter().map(|tier| (tier.tier.as_str(), backend(tier)))),
    };
    let user = output::escape_controls(info.user.as_str());
    let rows = [
        ("daemon", format!("running for {uptime:#}, version {}, pid {}", info.version, info.pid)),
        ("model", format!("{}, {}{detail}{meanwhile}", model.name, model.state)),
        ("backend", backends),
        (
            "user",
            format!(
                "{user}, with {}; {} more hidden, not yet freed",
                output::memories(info.memories),
                info.expired
            ),
        ),
    ];
    let language = (info.needs_multilingual_model == Some(true))
        .then(|| ("language", format!("{NOT_ENGLISH}\nTo fix: {FIX_LANGUAGE}")));
    let notices = info.notices.iter().map(|notice| ("settings", notice.clone()));
    rows.into_iter().chain(language).chain(notices).collect()
}

fn counts<T: std::fmt::Display>(counts: &[(T, u64)]) -> String {
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}

fn or_none(text: String) -> String {
    if text.is_empty() { "none".into() } else { text }
}

fn describe_stats(stats: &Figures) -> Rows {
    let Figures { ram, cache, .. } = stats;
    let whose = if stats.user.is_some() {
        "of this user".into()
    } else {
        format!("of {}", output::users(stats.users))
    };
    let so_far = if stats.measuring { " (still being measured)" } else { "" };
    let disk =
        stats.disk_bytes.map(|it| format!("; {} on disk in all", DecimalBytes(it))).unwrap_or_default();
    let [stored, saved] = [stats.stored_bytes, stats.saved_bytes].map(DecimalBytes);
    let hits = cache
        .hit_rate
        .map(|it| format!("{:.0}% of {} reads were hits", it * 100.0, cache.hits + cache.misses));
    // Only an admin of all users gets the figures that describe the whole daemon.
    let sees_daemon = !stats.tasks.is_empty();
    let cached = sees_daemon.then(|| DecimalBytes(ram.cached_bytes).to_string());
    let agents = stats.agents.iter().map(|it| {
        let user = it.user.as_ref().map(|user| format!(" for {}", user.as_str())).unwrap_or_default();
        let times = if it.connections > 1 { format!(" ×{}", it.connections) } else { String::new() };
        output::escape_controls(&format!("{}{user}{times}", it.agent.as_deref().unwrap_or("(unnamed)")))
    });
    let latencies = output::table(stats.operations.iter().map(|it| {
        (
            &*it.op,
            format!(
                "{:>7} × {:>8.2} mean {:>8.2} median {:>8.2} p99",
                it.count, it.mean_ms, it.median_ms, it.p99_ms
            ),
        )
    }));
    let tasks = output::table(stats.tasks.iter().map(|task| {
        let last_run = task.last_run.map(|at| time::local(at, "%H:%M:%S  ")).unwrap_or_default();
        (&*task.name, last_run + &task.result)
    }));
    let line = |alert: &Alert| {
        format!("{} since {}: {}", alert.kind, time::local(alert.since, MINUTE), alert.message)
    };
    let alerts = stats.alerts.as_ref().map(|alerts| alerts.iter().map(line).collect::<Vec<_>>().join("\n"));
    let rows = [
        ("memories", format!("{} {whose}, {} still to embed{so_far}", stats.memories, stats.unembedded)),
        ("by tier", counts(&stats.tiers.each())),
        ("by kind", counts(&stats.kinds.each())),
        ("stored", format!("{stored}, and {saved} saved by compression{disk}{so_far}")),
        ("RAM", format!("{} MB of {} MB", ram.resident_mb, ram.limit_mb)),
        ("cache", or_none(cached.into_iter().chain(hits).collect::<Vec<_>>().join("; "))),
        ("latency, ms", or_none(latencies)),
        ("connected", or_none(agents.collect::<Vec<_>>().join(", "))),
        ("tasks", tasks),
        ("last backup", or_none(stats.last_backup.map(|at| time::local(at, MINUTE)).unwrap_or_default())),
    ];
    let is_shown = |(name, _): &(&str, String)| sees_daemon || !["RAM", "tasks"].contains(name);
    rows.into_iter().filter(is_shown).chain(alerts.map(|alerts| ("alerts", or_none(alerts)))).collect()
}

pub async fn run(context: &Context) -> Result<()> {
    let socket = context.settings.sockets.chosen.display();
    let hook_failures = recent_failures();
    let connected = connect::to_running(&context.settings, Role::command().with_reserve()).await;
    let client = connected
        .and_then(|client| client.with_context(|| format!("no daemon is running on {socket}")))
        .inspect_err(|_| hook_failures.iter().for_each(|failure| output::note(&failure.to_string())))?;
    let info = match client.info(&Info {}).await {
        Err(Error::Refused(error)) if error.code != Code::Unauthorized => {
            output::note(&format!("the user's memories cannot be read: {error}"));
            None
        }
        info => Some(info?),
    };
    let stats = match client.stats(&Stats { all_users: Some(context.named_users.is_empty()) }).await {
        Err(Error::Refused(error)) if error.code == Code::Unauthorized => {
            client.stats(&Stats::default()).await?
        }
        stats => stats?,
    };
    context.show(&Status { info, stats, hook_failures }, |Status { info, stats, hook_failures }| {
        let daemon = info.iter().flat_map(describe_daemon);
        let hooks = hook_failures.iter().map(|failure| ("hooks", failure.to_string()));
        let rows = [("socket", socket.to_string())].into_iter().chain(daemon).chain(describe_stats(stats));
        Ok(output::table(rows.chain(hooks)))
    })
}
