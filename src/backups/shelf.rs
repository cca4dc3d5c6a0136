//! The same few calls on a folder and on a bucket. A folder is written directly, so that it can be synced.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use super::s3::Bucket;
use crate::settings::create_parent;

/// Of 10 MiB each.
const UPLOADS_AT_ONCE: usize = 2;

#[derive(Clone)]
pub enum Shelf {
    Folder(PathBuf),
    S3(Bucket),
}

impl Shelf {
    pub fn item(&self, name: String) -> Item {
        Item { shelf: self.clone(), name }
    }

    pub async fn names(&self) -> Result<Vec<String>> {
        match self {
            Self::Folder(folder) if !folder.try_exists()? => Ok(Vec::new()),
            Self::Folder(folder) => fs::read_dir(folder)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect(),
            Self::S3(bucket) => {
                let objects = bucket.store.list_with_delimiter(Some(&bucket.prefix)).await?.objects;
                Ok(objects.iter().filter_map(|object| object.location.filename().map(String::from)).collect())
            }
        }
    }
}

/// A file or an object, which need not exist.
pub struct Item {
    shelf: Shelf,
    name: String,
}

impl std::fmt::Display for Item {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.shelf {
            Shelf::Folder(folder) => folder.join(&self.name).display().fmt(formatter),
            Shelf::S3(Bucket { name, prefix, .. }) => {
                let place = format!("{name}/{prefix}");
                write!(formatter, "s3://{}/{}", place.trim_end_matches('/'), self.name)
            }
        }
    }
}

impl Item {
    pub async fn size(&self) -> Result<Option<u64>> {
        match &self.shelf {
            Shelf::Folder(folder) => match folder.join(&self.name).metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                Ok(found) if !found.is_file() => anyhow::bail!("it is not a regular file"),
                found => Ok(Some(found?.len())),
            },
            Shelf::S3(bucket) => match bucket.store.head(&bucket.path_of(&self.name)?).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(found?.size)),
            },
        }
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        match &self.shelf {
            Shelf::Folder(folder) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                File::open(folder.join(&self.name))?.read_exact_at(&mut bytes, range.start)?;
                Ok(bytes)
            }
            Shelf::S3(bucket) => {
                Ok(bucket.store.get_range(&bucket.path_of(&self.name)?, range).await?.into())
            }
        }
    }

    pub async fn remove(&self) -> Result<()> {
        match &self.shelf {
            Shelf::Folder(folder) => Ok(fs::remove_file(folder.join(&self.name))?),
            Shelf::S3(bucket) => Ok(bucket.store.delete(&bucket.path_of(&self.name)?).await?),
        }
    }

    pub fn begin_upload(&self) -> Result<Upload> {
        Ok(match &self.shelf {
            Shelf::Folder(folder) => {
                let path = folder.join(&self.name);
                Upload::File(
                    tempfile::Builder::new().prefix(".memoryd-").tempfile_in(create_parent(&path)?)?,
                    path,
                )
            }
            Shelf::S3(bucket) => {
                let writer = BufWriter::new(Arc::clone(&bucket.store), bucket.path_of(&self.name)?);
                Upload::Object(Box::new(writer.with_max_concurrency(UPLOADS_AT_ONCE)))
            }
        })
    }
}

/// Nothing is under the name until it is finished.
pub enum Upload {
    File(NamedTempFile, PathBuf),
    Object(Box<BufWriter>),
}

impl Upload {
    pub async fn add(&mut self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::File(draft, _) => Ok(draft.write_all(&bytes)?),
            Self::Object(writer) => Ok(writer.put(bytes.into()).await?),
        }
    }

    pub async fn finish(self, is_replacing: bool) -> Result<()> {
        match self {
            Self::File(draft, path) => {
                draft.as_file().sync_all()?;
                if is_replacing {
                    draft.persist(path.canonicalize()?)
                } else {
                    draft.persist_noclobber(&path)
                }?;
                // The folder may be new too.
                path.ancestors().skip(1).take(2).try_for_each(|folder| Ok(File::open(folder)?.sync_all()?))
            }
            Self::Object(mut writer) => Ok(writer.shutdown().await?),
        }
    }

    /// S3 charges for the parts of an upload until it is told.
    pub async fn abandon(self) {
        if let Self::Object(mut writer) = self {
            writer.abort().await.ok();
        }
    }
}
