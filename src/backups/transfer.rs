//! Copies a backup's bytes to and from a file or an object, one part at a time.

use anyhow::{Result, bail};
use memoryd_backup::Kind;
use memoryd_protocol::{BackupPart, BackupWritten, Binary, WriteBackup};

use super::location::BackupFile;

const PART_BYTES: u64 = 8 << 20;

/// Stores all the parts that `next` returns, or none of them. Returns the last part, which has the counts.
///
/// Only a backup may be replaced, and only by another backup. An archive is the only copy of its memories.
pub async fn save(
    file: &BackupFile,
    kind: Kind,
    mut next: impl AsyncFnMut() -> Result<BackupPart>,
) -> Result<BackupPart> {
    let is_replacing = match file.size().await? {
        None => false,
        Some(0) => true,
        Some(size) => match Kind::of(&file.read(0..size.min(memoryd_backup::HEADER_BYTES as u64)).await?) {
            Some(Kind::Backup) if kind == Kind::Backup => true,
            Some(Kind::Backup) => bail!("a backup is there already; choose another name"),
            Some(Kind::Archive) => {
                bail!("an archive is there, and is never overwritten; choose another name")
            }
            None => bail!("a file that is not a backup is there; choose another name"),
        },
    };
    let mut upload = file.begin_upload()?;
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
            upload.abort().await;
            Err(error)
        }
    }
}

/// Passes all of `file` to `write` in parts, and returns the last reply.
pub async fn load(
    file: &BackupFile,
    mut write: impl AsyncFnMut(WriteBackup) -> Result<BackupWritten>,
) -> Result<BackupWritten> {
    let Some(size) = file.size().await? else { bail!("it is not there") };
    for start in (0..size).step_by(PART_BYTES as usize) {
        let bytes = file.read(start..size.min(start + PART_BYTES)).await?;
        write(WriteBackup { bytes: Some(Binary(bytes)), end: None }).await?;
    }
    write(WriteBackup { bytes: None, end: Some(true) }).await
}
