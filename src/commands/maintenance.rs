//! `maintain`, `compact`, `verify` and `config`.

use anyhow::{Result, ensure};
use indicatif::DecimalBytes;
use memoryd_protocol::{Compact, Damage, Maintain, Verify};

use super::context::Context;
use crate::output;
use crate::settings::TEMPLATE;

pub async fn maintain(context: &Context, dry_run: bool) -> Result<()> {
    context.show(&context.client().await?.maintain(&Maintain { dry_run: Some(dry_run) }).await?, |done| {
        let mut rows = vec![
            ("expired", output::memories(done.expired)),
            ("past retention", output::memories(done.past_retention)),
            ("recompressed", format!("{} records, saving {} bytes", done.recompressed, done.bytes_saved)),
            ("dead index entries", done.dead_entries.to_string()),
            ("old receipts", done.receipts.to_string()),
        ];
        if !dry_run {
            rows.push(("snapshots saved", done.snapshots.to_string()));
            return Ok(output::table(rows));
        }
        rows.extend(
            done.memories
                .iter()
                .map(|memory| ("would delete", format!("{} of user {}", memory.id, memory.user.as_str()))),
        );
        Ok(format!("A dry run: nothing was changed.\n{}", output::table(rows)))
    })
}

pub async fn compact(context: &Context) -> Result<()> {
    context.show(&context.client().await?.compact(&Compact {}).await?, |done| {
        let (before, after) = (DecimalBytes(done.bytes_before), DecimalBytes(done.bytes_after));
        Ok(format!(
            "Earlier deletions are final, except in backups. The store took {before}, and takes {after}"
        ))
    })
}

pub async fn verify(context: &Context, repair: bool) -> Result<()> {
    let verified = context.client().await?.verify(&Verify { repair: Some(repair) }).await?;
    context.show(&verified, |verified| {
        let line = |damage: &Damage| {
            format!("{}: {}", if damage.repaired { "Repaired" } else { "Damaged" }, output::damage(damage))
        };
        let total = format!("Opened {} records of {}", verified.records, output::memories(verified.memories));
        let total = if verified.damage.is_empty() { total + ", and found no damage" } else { total };
        Ok(verified.damage.iter().map(line).chain([total]).collect::<Vec<_>>().join("\n"))
    })?;
    let places =
        if verified.damaged == 1 { "1 place".into() } else { format!("{} places", verified.damaged) };
    let advice = if repair {
        "everything else works, and `memoryd restore` brings lost memories back from a backup"
    } else {
        "--repair rebuilds what can be rebuilt"
    };
    ensure!(verified.damaged == 0, "the store is damaged in {places}; {advice}");
    Ok(())
}

/// Prints the template and the current settings. The output is a valid `config.toml`.
pub fn config(context: &Context) -> Result<()> {
    let (file, resolved) = (context.settings.file.display().to_string(), &context.settings.resolved);
    context.show(&serde_json::json!({"file": file, "settings": resolved, "template": TEMPLATE}), |_| {
        let lines = resolved
            .iter()
            .map(|it| output::escape_controls(&format!("#   {:<21} {}  ({})", it.name, it.value, it.source)));
        let lines = lines.collect::<Vec<_>>().join("\n");
        Ok(format!(
            "{TEMPLATE}\n# The settings for a daemon started now, with the file {}:\n{lines}",
            output::escape_controls(&file)
        ))
    })
}
