//! A folder or an S3 prefix that holds backups. A folder is written directly, so that its files can be synced.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::Result;
use tempfile::NamedTempFile;

#[cfg(feature = "s3")]
use super::s3::{Bucket, ObjectUpload};
use crate::files::create_parent;

#[derive(Clone)]
pub enum BackupLocation {
    Folder(PathBuf),
    #[cfg(feature = "s3")]
    S3(Bucket),
}

impl BackupLocation {
    #[cfg(feature = "s3")]
    pub fn in_bucket(bucket: &str, prefix: &str) -> Result<Self> {
        Ok(Self::S3(Bucket::open(bucket, prefix)?))
    }

    #[cfg(not(feature = "s3"))]
    pub fn in_bucket(_bucket: &str, _prefix: &str) -> Result<Self> {
        anyhow::bail!(memoryd_backends::missing_feature("s3"))
    }

    pub fn file(&self, name: String) -> BackupFile {
        BackupFile { location: self.clone(), name }
    }

    pub async fn names(&self) -> Result<Vec<String>> {
        match self {
            Self::Folder(folder) if !folder.try_exists()? => Ok(Vec::new()),
            Self::Folder(folder) => fs::read_dir(folder)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect(),
            #[cfg(feature = "s3")]
            Self::S3(bucket) => bucket.names().await,
        }
    }
}

/// A file or an object, which need not exist.
pub struct BackupFile {
    location: BackupLocation,
    name: String,
}

impl std::fmt::Display for BackupFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.location {
            BackupLocation::Folder(folder) => folder.join(&self.name).display().fmt(formatter),
            #[cfg(feature = "s3")]
            BackupLocation::S3(bucket) => formatter.write_str(&bucket.url_of(&self.name)),
        }
    }
}

impl BackupFile {
    pub async fn size(&self) -> Result<Option<u64>> {
        match &self.location {
            BackupLocation::Folder(folder) => match folder.join(&self.name).metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                Ok(found) if !found.is_file() => anyhow::bail!("it is not a regular file"),
                found => Ok(Some(found?.len())),
            },
            #[cfg(feature = "s3")]
            BackupLocation::S3(bucket) => bucket.size(&self.name).await,
        }
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        match &self.location {
            BackupLocation::Folder(folder) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                File::open(folder.join(&self.name))?.read_exact_at(&mut bytes, range.start)?;
                Ok(bytes)
            }
            #[cfg(feature = "s3")]
            BackupLocation::S3(bucket) => bucket.read(&self.name, range).await,
        }
    }

    pub async fn remove(&self) -> Result<()> {
        match &self.location {
            BackupLocation::Folder(folder) => Ok(fs::remove_file(folder.join(&self.name))?),
            #[cfg(feature = "s3")]
            BackupLocation::S3(bucket) => bucket.remove(&self.name).await,
        }
    }

    pub fn begin_upload(&self) -> Result<Upload> {
        Ok(match &self.location {
            BackupLocation::Folder(folder) => {
                let path = folder.join(&self.name);
                Upload::File(
                    tempfile::Builder::new().prefix(".memoryd-").tempfile_in(create_parent(&path)?)?,
                    path,
                )
            }
            #[cfg(feature = "s3")]
            BackupLocation::S3(bucket) => Upload::Object(bucket.begin_upload(&self.name)?),
        })
    }
}

/// An upload in progress. Nothing appears under its name until it is finished.
pub enum Upload {
    File(NamedTempFile, PathBuf),
    #[cfg(feature = "s3")]
    Object(ObjectUpload),
}

impl Upload {
    pub async fn add(&mut self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::File(temporary, _) => Ok(temporary.write_all(&bytes)?),
            #[cfg(feature = "s3")]
            Self::Object(upload) => upload.add(bytes).await,
        }
    }

    pub async fn finish(self, is_replacing: bool) -> Result<()> {
        match self {
            Self::File(temporary, path) => {
                temporary.as_file().sync_all()?;
                if is_replacing {
                    temporary.persist(path.canonicalize()?)
                } else {
                    temporary.persist_noclobber(&path)
                }?;
                // The folder may be new too.
                path.ancestors().skip(1).take(2).try_for_each(|folder| Ok(File::open(folder)?.sync_all()?))
            }
            #[cfg(feature = "s3")]
            Self::Object(upload) => upload.finish().await,
        }
    }

    pub async fn abort(self) {
        match self {
            Self::File(..) => {}
            #[cfg(feature = "s3")]
            Self::Object(upload) => upload.abort().await,
        }
    }
}
