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

use super::Context;
use crate::backups::{self, Item, Location, Series};
use crate::files::create_parent;
use crate::settings::KeySource;
use crate::{cli, output, time};

fn location(place: &cli::Place) -> Result<Location> {
    Location::parse(&place.location, |path| PathBuf::from(path))
}

fn read_keys(file: &Path) -> Result<MasterKeys> {
    KeySource::File(file.into()).read()
}

fn counted(last: &BackupPart) -> String {
    format!("{} of {}", output::memories(last.memories), output::users(last.users))
}

async fn feed(client: &Client, item: &Item, task: &'static str) -> Result<BackupWritten> {
    let bar =
        output::progress(task, item.size().await?.unwrap_or(0), "{decimal_bytes} of {decimal_total_bytes}")?;
    backups::feed(item, async |write: WriteBackup| {
        bar.inc(write.bytes.as_ref().map_or(0, |bytes| bytes.0.len() as u64));
        Ok(client.backup_write(&write).await?)
    })
    .await
}

fn describe(report: &Restored, item: &Item, is_dry: bool) -> String {
    let (verb, taken) =
        (if is_dry { "Would restore" } else { "Restored" }, time::local(report.taken_at, "%Y-%m-%d %H:%M"));
    let mut lines = vec![format!("{verb} {} from {item}, taken {taken}", output::memories(report.restored))];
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
    lines.iter().map(|line| output::harmless(line)).collect::<Vec<_>>().join("\n")
}

impl Context {
    fn extent(&self, place: &cli::Place) -> Result<Extent> {
        Ok(Extent {
            users: self.named_users()?,
            tiers: Some(place.tier.clone()).filter(|tiers| !tiers.is_empty()),
        })
    }

    /// Gives where it is, the id of its key, and its counts.
    async fn take(
        &self,
        client: &Client,
        place: &cli::Place,
        older_than_ms: Option<u64>,
    ) -> Result<(Item, String, BackupPart)> {
        let series = if older_than_ms.is_some() { Series::Archives } else { Series::ByHand };
        let item = location(place)?.for_new(series, jiff::Timestamp::now().as_millisecond())?;
        let key = client.backup_begin(&BeginBackup { older_than_ms, extent: self.extent(place)? }).await?.key;
        let spinner = indicatif::ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
        let next = async || {
            Ok(client.backup_read(&ReadBackup {}).await.inspect(|part| spinner.set_message(counted(part)))?)
        };
        let last = backups::save(&item, series.kind(), next)
            .await
            .with_context(|| format!("cannot write {item}"))?;
        Ok((item, key, last))
    }

    fn key_reminder(&self, key: &str) -> String {
        output::harmless(&format!(
            "It opens only with key {key}. Keep a copy of {} in another place.",
            self.settings.key
        ))
    }

    pub(super) async fn backup(&self, place: &cli::Place) -> Result<()> {
        let client = self.client().await?;
        let (item, key, last) = self.take(&client, place, None).await?;
        if let Err(error) = client.backup_confirm(&ConfirmBackup {}).await {
            output::note(&format!("the backup is whole, but `status` will not show it: {error}"));
        }
        let reply =
            json!({"location": item.to_string(), "key": key, "memories": last.memories, "users": last.users});
        self.show(&reply, |_| {
            Ok(format!(
                "Backed up {} to {}\n{}",
                counted(&last),
                output::harmless(&item.to_string()),
                self.key_reminder(&key)
            ))
        })
    }

    pub(super) async fn archive(
        &self,
        cli::Archive { place, older_than, dry_run }: cli::Archive,
    ) -> Result<()> {
        let client = self.client().await?;
        if dry_run {
            client
                .backup_begin(&BeginBackup { older_than_ms: Some(older_than), extent: self.extent(&place)? })
                .await?;
            loop {
                if let last @ BackupPart { end: true, .. } = client.backup_read(&ReadBackup {}).await? {
                    let reply = json!({"memories": last.memories, "users": last.users});
                    return self.show(&reply, |_| Ok(format!("Would archive {}", counted(&last))));
                }
            }
        }
        let (item, key, last) = self.take(&client, &place, Some(older_than)).await?;
        let read_back = feed(&client, &item, "Checking").await;
        let deleted =
            read_back.with_context(|| format!("{item} was written, but not read back to its end"))?.deleted;
        let (location, deleted) = (item.to_string(), deleted.unwrap_or(0));
        let reply = json!({"location": location, "key": key, "memories": last.memories, "users": last.users, "deleted": deleted});
        self.show(&reply, |_| {
            let moved = format!("Archived {} to {location}, and deleted {deleted} here", counted(&last));
            Ok(format!("{}\n{}", output::harmless(&moved), self.key_reminder(&key)))
        })
    }

    pub(super) async fn restore(&self, restore: cli::Restore) -> Result<()> {
        let item =
            location(&restore.place)?.existing().await.with_context(|| restore.place.location.clone())?;
        let begin = BeginRestore {
            dry_run: Some(restore.dry_run),
            overwrite: Some(restore.overwrite),
            revive: Some(restore.revive),
            keys: restore
                .key_file
                .as_deref()
                .map(read_keys)
                .transpose()?
                .map(|keys| keys.to_text().to_string()),
            extent: self.extent(&restore.place)?,
        };
        let client = self.client().await?;
        client.restore_begin(&begin).await?;
        feed(&client, &item, "Checking")
            .await
            .with_context(|| format!("nothing was restored from {item}"))?;
        let applied = feed(&client, &item, "Restoring").await;
        let applied =
            applied.context("the restore was cut off; run it again, and it goes on where it stopped")?;
        self.show(&applied.restore.unwrap_or_default(), |report| Ok(describe(report, &item, restore.dry_run)))
    }

    pub(super) fn salvage(&self, salvage: &cli::Salvage) -> Result<()> {
        let keys = salvage.key_file.as_deref().map_or_else(|| self.settings.key.read(), read_keys)?;
        let (remains, file) =
            (memoryd_backends::salvage(&salvage.folder)?, std::path::absolute(&salvage.file)?);
        let mut draft = tempfile::NamedTempFile::new_in(create_parent(&file)?)?;
        let salvaged =
            memoryd_engine::salvage(&*remains, &keys, jiff::Timestamp::now().as_millisecond(), &mut draft)?;
        draft.as_file().sync_all()?;
        draft
            .persist_noclobber(&file)
            .map_err(|it| it.error)
            .with_context(|| format!("cannot write {}", file.display()))?;
        self.show(&salvaged, |it| {
            let saved = format!(
                "Salvaged {} to {}; restore that into a new store",
                output::memories(it.memories),
                file.display()
            );
            let unreadable =
                (it.unreadable > 0).then(|| format!("{} did not open", output::memories(it.unreadable)));
            let losses = unreadable.iter().chain(&it.losses).map(|loss| format!("Lost: {loss}"));
            Ok([output::harmless(&saved)].into_iter().chain(losses).collect::<Vec<_>>().join("\n"))
        })
    }
}
