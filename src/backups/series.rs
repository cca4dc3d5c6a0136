//! The names that memoryd gives to backups and archives.

use anyhow::Result;
use memoryd_backup::Kind;
use memoryd_protocol::Millis;

use super::location::BackupLocation;

/// A family of file names. memoryd lists and prunes only these, so other files can share the folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Series {
    Manual,
    Scheduled,
    Archives,
}

impl Series {
    const TIME: &str = "%Y%m%dT%H%M%S%.3fZ";

    fn suffix(self) -> &'static str {
        match self {
            Self::Manual => ".backup",
            Self::Scheduled => ".scheduled.backup",
            Self::Archives => ".archive",
        }
    }

    pub fn kind(self) -> Kind {
        if self == Self::Archives { Kind::Archive } else { Kind::Backup }
    }

    pub fn name_at(self, time: Millis) -> Result<String> {
        Ok(format!(
            "memoryd-{}{}",
            jiff::Timestamp::from_millisecond(time)?.strftime(Self::TIME),
            self.suffix()
        ))
    }

    fn time_of(self, name: &str) -> Option<Millis> {
        let time = name.strip_prefix("memoryd-")?.strip_suffix(self.suffix())?;
        let time = jiff::civil::DateTime::strptime(Self::TIME, time).ok()?;
        Some(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_millisecond())
    }

    /// Returns the time and name of each file of this series in `location`, oldest first.
    pub async fn list(self, location: &BackupLocation) -> Result<Vec<(Millis, String)>> {
        let names = location.names().await?.into_iter();
        let mut dated: Vec<_> = names.filter_map(|name| Some((self.time_of(&name)?, name))).collect();
        dated.sort_unstable();
        Ok(dated)
    }
}
