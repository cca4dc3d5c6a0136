//! Moves a backup's bytes between the daemon and a folder or an S3 bucket.

mod location;
#[cfg(feature = "s3")]
mod profile;
#[cfg(feature = "s3")]
mod s3;
mod shelf;

use anyhow::{Result, bail};
use memoryd_backup::Kind;
use memoryd_protocol::{BackupPart, BackupWritten, Binary, Millis, WriteBackup};

pub use self::location::Location;
pub use self::shelf::{Item, Shelf};

const PART_BYTES: u64 = 8 << 20;

/// memoryd lists and prunes only names of this form, so other files can share a folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Series {
    ByHand,
    Scheduled,
    Archives,
}

impl Series {
    const TIME: &str = "%Y%m%dT%H%M%S%.3fZ";

    fn suffix(self) -> &'static str {
        match self {
            Self::ByHand => ".backup",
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

    /// Its names on the shelf, oldest first.
    pub async fn on(self, shelf: &Shelf) -> Result<Vec<(Millis, String)>> {
        let names = shelf.names().await?.into_iter();
        let mut dated: Vec<_> = names.filter_map(|name| Some((self.time_of(&name)?, name))).collect();
        dated.sort_unstable();
        Ok(dated)
    }
}

/// Stores the parts that `next` gives, all or none, and gives the last one's counts.
///
/// Only a backup is ever replaced, and only by another: an archive is the one copy of its memories.
pub async fn save(
    item: &Item,
    kind: Kind,
    mut next: impl AsyncFnMut() -> Result<BackupPart>,
) -> Result<BackupPart> {
    let is_replacing = match item.size().await? {
        None => false,
        Some(0) => true,
        Some(size) => match Kind::of(&item.read(0..size.min(memoryd_backup::HEADER_BYTES as u64)).await?) {
            Some(Kind::Backup) if kind == Kind::Backup => true,
            Some(Kind::Backup) => bail!("a backup is there already; choose another name"),
            Some(Kind::Archive) => {
                bail!("an archive is there, and is never overwritten; choose another name")
            }
            None => bail!("a file that is not a backup is there; choose another name"),
        },
    };
    let mut upload = item.begin_upload()?;
    let fill = async {
        loop {
            let mut part = next().await?;
            upload.add(std::mem::take(&mut part.bytes.0)).await?;
            if part.end {
                return Ok(part);
            }
        }
    };
    match fill.await {
        Ok(last) => upload.finish(is_replacing).await.map(|()| last),
        Err(error) => {
            upload.abandon().await;
            Err(error)
        }
    }
}

/// Gives the whole of `item` to `write`, and gives the last answer.
pub async fn feed(
    item: &Item,
    mut write: impl AsyncFnMut(WriteBackup) -> Result<BackupWritten>,
) -> Result<BackupWritten> {
    let Some(size) = item.size().await? else { bail!("it is not there") };
    for start in (0..size).step_by(PART_BYTES as usize) {
        let bytes = item.read(start..size.min(start + PART_BYTES)).await?;
        write(WriteBackup { bytes: Some(Binary(bytes)), end: None }).await?;
    }
    write(WriteBackup { bytes: None, end: Some(true) }).await
}
