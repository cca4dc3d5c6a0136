//! The path that a user gives for a backup. It names a file, an object, a folder or an S3 prefix.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use memoryd_protocol::Millis;

use super::location::{BackupFile, BackupLocation};
use super::series::Series;

#[derive(Clone, PartialEq)]
pub enum BackupPath {
    /// The flag is true if the path was written with a trailing slash.
    Local(PathBuf, bool),
    S3 {
        bucket: String,
        key: String,
    },
}

impl BackupPath {
    pub fn parse(text: &str, path_of: impl Fn(&str) -> PathBuf) -> Result<Self> {
        match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
                ensure!(
                    !bucket.is_empty() && bucket.chars().all(is_plain),
                    "write it like s3://bucket/prefix"
                );
                Ok(Self::S3 { bucket: bucket.into(), key: key.into() })
            }
            Some((scheme, _)) => bail!("{scheme}:// is not supported; give a path or s3://bucket/prefix"),
            None => Ok(Self::Local(std::path::absolute(path_of(text))?, text.ends_with('/'))),
        }
    }

    /// Treats the path as a folder or a prefix, even if it looks like a file.
    pub fn location(&self) -> Result<BackupLocation> {
        Ok(match self {
            Self::Local(path, _) => BackupLocation::Folder(path.clone()),
            Self::S3 { bucket, key } => BackupLocation::in_bucket(bucket, key)?,
        })
    }

    /// Returns `None` if the path is a folder or a prefix.
    fn file(&self) -> Result<Option<BackupFile>> {
        let (location, name) = match self {
            Self::Local(path, ends_with_slash) if !ends_with_slash && !path.is_dir() => {
                let (folder, name) =
                    path.parent().zip(path.file_name()).context("it is not the path of a file")?;
                (BackupLocation::Folder(folder.into()), name.to_string_lossy().into_owned())
            }
            Self::S3 { bucket, key } if key.ends_with(".backup") || key.ends_with(".archive") => {
                let (prefix, name) = key.rsplit_once('/').unwrap_or(("", key));
                (BackupLocation::in_bucket(bucket, prefix)?, name.into())
            }
            _ => return Ok(None),
        };
        Ok(Some(location.file(name)))
    }

    pub fn new_file(&self, series: Series, now: Millis) -> Result<BackupFile> {
        self.file()?.map_or_else(|| Ok(self.location()?.file(series.name_at(now)?)), Ok)
    }

    /// Returns the named file. For a folder or a prefix, returns the newest backup, or else the newest archive.
    pub async fn existing_file(&self) -> Result<BackupFile> {
        if let Some(file) = self.file()? {
            return Ok(file);
        }
        let location = self.location()?;
        let backup =
            [Series::Manual.list(&location).await?, Series::Scheduled.list(&location).await?].concat();
        let newest = backup.into_iter().max().or(Series::Archives.list(&location).await?.pop());
        Ok(location
            .file(newest.context("it holds no backup that memoryd has named; give the backup's own name")?.1))
    }
}
