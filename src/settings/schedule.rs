//! The settings of scheduled backups and compactions.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use memoryd_protocol::Millis;

use super::resolver::Resolver;
use crate::backups::BackupPath;
use crate::time;

const MIN_INTERVAL_MS: u64 = 60_000;

#[derive(Clone, PartialEq)]
pub struct Schedule {
    pub backup_to: Option<BackupPath>,
    pub backup_every_ms: Millis,
    pub backups_kept: usize,
    pub compact_every_ms: Option<Millis>,
}

fn interval(text: &str) -> Result<Millis> {
    let ms = time::parse_duration(text)?;
    ensure!(ms >= MIN_INTERVAL_MS, "it must be 1m or more");
    Ok(ms.try_into()?)
}

pub fn schedule(resolver: &mut Resolver, path_of: &impl Fn(&str) -> PathBuf) -> Result<Schedule> {
    let backup_to = resolver.get("backup.to", "", |text| {
        (!text.trim().is_empty()).then(|| BackupPath::parse(text.trim(), path_of)).transpose()
    })?;
    // An interval without a destination is an error, since the user would believe that backups are made.
    let lacks_destination = backup_to.is_none() && resolver.file.has("backup.every");
    let backup_every_ms = resolver.get("backup.every", "24h", |text| {
        ensure!(!lacks_destination, "it needs `backup.to`");
        interval(text)
    })?;
    Ok(Schedule {
        backup_to,
        backup_every_ms,
        backups_kept: resolver.number("backup.keep", 7, 1..=10_000)?,
        compact_every_ms: resolver.get("compact.every", "never", |text| {
            (!text.eq_ignore_ascii_case("never")).then(|| interval(text)).transpose()
        })?,
    })
}
