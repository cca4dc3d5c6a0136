//! `backup`, `archive`, `restore` and `salvage`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use memoryd_client::Client;
use memoryd_protocol::{
    BackupPart, BackupWritten, BeginBackup, BeginRestore, ConfirmBackup, Extent, ReadBackup, Restored,
    UserId, WriteBackup,
};
use memoryd_seal::MasterKeys;
use serde_json::json;

use super::context::Context;
use crate::backups::{self, BackupFile, BackupPath, Series};
use crate::files::create_parent;
use crate::settings::KeySource;
use crate::{cli, output, time};

fn parse_path(target: &cli::BackupFlags) -> Result<BackupPath> {
    BackupPath::parse(&target.location, |path| PathBuf::from(path))
}

fn read_keys(file: &Path) -> Result<MasterKeys> {
    KeySource::File(file.into()).read()
}

fn describe_counts(last: &BackupPart) -> String {
    let left_out = last.damaged.map(|count| format!(" (all but {count} damaged)")).unwrap_or_default();
    format!("{} of {}{left_out}", output::memories(last.memories), output::users(last.users))
}

async fn send_to_daemon(client: &Client, file: &BackupFile, task: &'static str) -> Result<BackupWritten> {
    let bar =
        output::progress(task, file.size().await?.unwrap_or(0), "{decimal_bytes} of {decimal_total_bytes}")?;
    backups::load(file, async |write: WriteBackup| {
        bar.inc(write.bytes.as_ref().map_or(0, |bytes| bytes.0.len() as u64));
        Ok(client.backup_write(&write).await?)
    })
    .await
}

fn describe(report: &Restored, file: &BackupFile, is_dry: bool) -> String {
    let verb = if is_dry { "Would restore" } else { "Restored" };
    let taken = time::local(report.taken_at, "%Y-%m-%d %H:%M");
    let mut lines = vec![format!("{verb} {} from {file}, taken {taken}", output::memories(report.restored))];
    let left_out = [
        (report.unchanged, "already here"),
        (report.newer, "newer here; --overwrite replaces them"),
        (report.expired, "past their TTL or retention"),
        (report.unfit, "their collection is full, or has another model's vectors"),
    ];
    lines
        .extend(left_out.iter().filter(|it| it.0 > 0).map(|(count, why)| format!("Left out {count}: {why}")));
    let forgotten = |user: &UserId| {
        format!("Left out user {}, who was forgotten; --revive brings them back", user.as_str())
    };
    lines.extend(report.forgotten_users.iter().map(forgotten));
    lines.iter().map(|line| output::escape_controls(line)).collect::<Vec<_>>().join("\n")
}

fn extent(context: &Context, target: &cli::BackupFlags) -> Result<Extent> {
    Ok(Extent {
        users: context.named_users()?,
        tiers: Some(target.tier.clone()).filter(|tiers| !tiers.is_empty()),
    })
}

/// Writes a backup or an archive. Returns its file, the id of its key, and the last part, which has the counts.
async fn write_backup(
    context: &Context,
    client: &Client,
    target: &cli::BackupFlags,
    older_than_ms: Option<u64>,
) -> Result<(BackupFile, String, BackupPart)> {
    let series = if older_than_ms.is_some() { Series::Archives } else { Series::Manual };
    let file = parse_path(target)?.new_file(series, jiff::Timestamp::now().as_millisecond())?;
    let key =
        client.backup_begin(&BeginBackup { older_than_ms, extent: extent(context, target)? }).await?.key;
    let spinner = indicatif::ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
    let next = async || {
        Ok(client
            .backup_read(&ReadBackup {})
            .await
            .inspect(|part| spinner.set_message(describe_counts(part)))?)
    };
    let last =
        backups::save(&file, series.kind(), next).await.with_context(|| format!("cannot write {file}"))?;
    for damage in last.damage.iter().flatten() {
        output::note(&format!("left out, because it is damaged: {}", output::damage(damage)));
    }
    Ok((file, key, last))
}

fn key_reminder(context: &Context, key: &str) -> String {
    output::escape_controls(&format!(
        "It opens only with key {key}. Keep a copy of {} in another place.",
        context.settings.key
    ))
}

pub async fn backup(context: &Context, target: &cli::BackupFlags) -> Result<()> {
    let client = context.client().await?;
    let (file, key, last) = write_backup(context, &client, target, None).await?;
    if let Err(error) = client.backup_confirm(&ConfirmBackup {}).await {
        output::note(&format!("the backup is complete, but `status` will not show it: {error}"));
    }
    let reply = json!({"location": file.to_string(), "key": key, "memories": last.memories, "users": last.users, "damaged": last.damaged.unwrap_or(0)});
    context.show(&reply, |_| {
        Ok(format!(
            "Backed up {} to {}\n{}",
            describe_counts(&last),
            output::escape_controls(&file.to_string()),
            key_reminder(context, &key)
        ))
    })
}

pub async fn archive(
    context: &Context,
    cli::Archive { target, older_than, dry_run }: cli::Archive,
) -> Result<()> {
    let client = context.client().await?;
    if dry_run {
        client
            .backup_begin(&BeginBackup { older_than_ms: Some(older_than), extent: extent(context, &target)? })
            .await?;
        loop {
            if let last @ BackupPart { end: true, .. } = client.backup_read(&ReadBackup {}).await? {
                let reply = json!({"memories": last.memories, "users": last.users});
                return context.show(&reply, |_| Ok(format!("Would archive {}", describe_counts(&last))));
            }
        }
    }
    let (file, key, last) = write_backup(context, &client, &target, Some(older_than)).await?;
    let read_back = send_to_daemon(&client, &file, "Checking").await;
    let deleted =
        read_back.with_context(|| format!("{file} was written, but not read back to its end"))?.deleted;
    let (location, deleted) = (file.to_string(), deleted.unwrap_or(0));
    let reply = json!({"location": location, "key": key, "memories": last.memories, "users": last.users, "deleted": deleted});
    context.show(&reply, |_| {
        let moved = format!("Archived {} to {location}, and deleted {deleted} here", describe_counts(&last));
        Ok(format!("{}\n{}", output::escape_controls(&moved), key_reminder(context, &key)))
    })
}

pub async fn restore(context: &Context, restore: cli::Restore) -> Result<()> {
    let file = parse_path(&restore.target)?
        .existing_file()
        .await
        .with_context(|| restore.target.location.clone())?;
    let begin = BeginRestore {
        dry_run: Some(restore.dry_run),
        overwrite: Some(restore.overwrite),
        revive: Some(restore.revive),
        keys: restore.key_file.as_deref().map(read_keys).transpose()?.map(|keys| keys.to_text().to_string()),
        extent: extent(context, &restore.target)?,
    };
    let client = context.client().await?;
    client.restore_begin(&begin).await?;
    send_to_daemon(&client, &file, "Checking")
        .await
        .with_context(|| format!("nothing was restored from {file}"))?;
    let applied = send_to_daemon(&client, &file, "Restoring").await;
    let applied =
        applied.context("the restore was interrupted; run it again to continue where it stopped")?;
    context.show(&applied.restore.unwrap_or_default(), |report| Ok(describe(report, &file, restore.dry_run)))
}

pub fn salvage(context: &Context, salvage: &cli::Salvage) -> Result<()> {
    let keys = salvage.key_file.as_deref().map_or_else(|| context.settings.key.read(), read_keys)?;
    let (recovered, file) =
        (memoryd_backends::salvage(&salvage.folder)?, std::path::absolute(&salvage.file)?);
    let mut temporary = tempfile::NamedTempFile::new_in(create_parent(&file)?)?;
    let salvaged =
        memoryd_engine::salvage(&*recovered, &keys, jiff::Timestamp::now().as_millisecond(), &mut temporary)?;
    temporary.as_file().sync_all()?;
    temporary
        .persist_noclobber(&file)
        .map_err(|it| it.error)
        .with_context(|| format!("cannot write {}", file.display()))?;
    context.show(&salvaged, |it| {
        let saved = format!(
            "Salvaged {} to {}; restore that into a new store",
            output::memories(it.memories),
            file.display()
        );
        let unreadable =
            (it.unreadable > 0).then(|| format!("{} did not open", output::memories(it.unreadable)));
        let losses = unreadable.iter().chain(&it.losses).map(|loss| format!("Lost: {loss}"));
        Ok([output::escape_controls(&saved)].into_iter().chain(losses).collect::<Vec<_>>().join("\n"))
    })
}
