//! The settings of what the daemon does at intervals.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use memoryd_protocol::Millis;

use super::Resolver;
use crate::backups::Location;
use crate::time;

const SHORTEST_MS: u64 = 60_000;

#[derive(Clone, PartialEq)]
pub struct Schedule {
    pub backup_to: Option<Location>,
    pub backup_every_ms: Millis,
    pub backups_kept: usize,
    pub compact_every_ms: Option<Millis>,
}

fn interval(text: &str) -> Result<Millis> {
    let ms = time::parse_duration(text)?;
    ensure!(ms >= SHORTEST_MS, "it must be 1m or more");
    Ok(ms.try_into()?)
}

impl Resolver {
    pub(super) fn schedule(&mut self, path_of: &impl Fn(&str) -> PathBuf) -> Result<Schedule> {
        let backup_to = self.get("backup.to", "", |text| {
            (!text.trim().is_empty()).then(|| Location::parse(text.trim(), path_of)).transpose()
        })?;
        // Whoever sets an interval believes that they have backups.
        let lacks_place = backup_to.is_none() && self.file.has("backup.every");
        let backup_every_ms = self.get("backup.every", "24h", |text| {
            ensure!(!lacks_place, "it needs `backup.to`");
            interval(text)
        })?;
        Ok(Schedule {
            backup_to,
            backup_every_ms,
            backups_kept: self.number("backup.keep", 7, 1..=10_000)?,
            compact_every_ms: self.get("compact.every", "never", |text| {
                (!text.eq_ignore_ascii_case("never")).then(|| interval(text)).transpose()
            })?,
        })
    }
}
