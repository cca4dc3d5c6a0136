//! `migrate`. It opens the stores itself, with the daemon stopped.

use anyhow::{Context as _, Result, ensure};
use memoryd_backends::BackendSpec;
use memoryd_engine::{OfflineStore, Progress};
use memoryd_protocol::Tier;
use serde::Serialize;

use super::context::Context;
use super::control::stop_daemon;
use crate::placement::{Placement, open_offline};
use crate::settings::parse_backend;
use crate::{cli, output};

#[derive(Default, Serialize)]
struct Migrated {
    to: String,
    tiers: Vec<Tier>,
    /// The number of memories in the target, each of which was compared with the source.
    memories: u64,
    /// The number that this run copied. An earlier run copied the rest.
    copied: u64,
}

impl Migrated {
    fn describe(&self, is_whole: bool) -> String {
        let Self { to, tiers, memories, copied } = self;
        let earlier = if copied < memories {
            format!(", {} of them by an earlier run", memories - copied)
        } else {
            String::new()
        };
        let setting = match is_whole {
            true => format!("backend = {to:?}, and remove any other persistent backend from [tiers]"),
            false => {
                tiers.iter().map(|tier| format!("{tier} = {to:?}")).collect::<Vec<_>>().join(" and ")
                    + " under [tiers]"
            }
        };
        let password = if to.contains("://") { ", with its password" } else { "" };
        let done =
            format!("Copied {} to {to}{earlier}, and found both sides the same", output::memories(*memories));
        [done, format!("To use it, set in config.toml{password}: {setting}")]
            .map(|it| output::escape_controls(&it))
            .join("\n")
    }
}

pub async fn run(context: &Context, migrate: cli::Migrate) -> Result<()> {
    let (settings, to) = (&context.settings, parse_backend(&migrate.to).context("--to")?);
    let from = migrate.from.as_deref().map(parse_backend).transpose().context("--from")?;
    ensure!(
        !to.is_volatile(),
        "{to} keeps nothing between two daemons; `export` and `import` the tier, or `forget` it"
    );
    if let Some(pid) = stop_daemon(context).await? {
        output::note(&format!("stopped the daemon (pid {pid})"));
    }
    let _lock = settings.lock_data()?;
    let (mut placement, keys) = (Placement::read(settings)?, settings.key.read()?);

    let mut sources: Vec<(BackendSpec, Vec<Tier>)> = Vec::new();
    for &tier in Tier::ALL.iter().filter(|tier| migrate.tier.is_empty() || migrate.tier.contains(tier)) {
        let source = from.clone().map_or_else(|| placement.backend_of(tier, settings), Ok)?;
        match sources.iter_mut().find(|(known, _)| *known == source) {
            Some((_, tiers)) => tiers.push(tier),
            None if source.is_volatile() || source == to => {}
            None => sources.push((source, vec![tier])),
        }
    }
    ensure!(
        !sources.is_empty(),
        "there is nothing to migrate: those tiers are in {to} already, or in memory"
    );

    let (target, mut report) =
        (open_offline(&to, settings, &keys)?, Migrated { to: to.to_string(), ..Migrated::default() });
    for (spec, tiers) in sources {
        if !settings.engine.allow_volatile {
            target.check_durability(&tiers)?;
        }
        let place = spec.place(&settings.data);
        let has_store =
            spec.stored_keyring(&settings.data).context("the source; --from needs its whole URL")?.is_some();
        ensure!(has_store, "there is no store in {place} to migrate");
        let source = open_offline(&spec, settings, &keys)?;
        ensure!(source.id() != target.id(), "{spec} and {to} are the same store");
        placement.record_source(&source, &spec, &tiers)?;
        placement.begin_copy(&target, &to, &tiers, settings)?;
        copy(&source, &target, &tiers, &mut report)?;
        placement.finish_copy(&source, &target, &tiers)?;
        report.tiers.extend(tiers);
    }
    context.show(&report, |report| Ok(report.describe(migrate.tier.is_empty())))
}

fn copy(source: &OfflineStore, target: &OfflineStore, tiers: &[Tier], report: &mut Migrated) -> Result<()> {
    let total = tiers.iter().map(|&tier| Ok(source.contents(tier)?.memories)).sum::<Result<u64>>()?;
    let (bar, mut is_comparing) = (output::progress("Copying", total, "{pos} of {len}")?, false);
    let mut count = |progress| {
        if progress == Progress::Compared && !std::mem::replace(&mut is_comparing, true) {
            bar.reset();
            bar.set_message("Comparing");
        }
        report.copied += u64::from(progress == Progress::Copied);
        report.memories += u64::from(progress == Progress::Compared);
        bar.inc(1);
    };
    Ok(target.take_from(source, tiers, &mut count)?)
}
