//! What a person names as the place of a backup: one file or object, or a folder or prefix of them.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use memoryd_protocol::Millis;

use super::{Item, Series, Shelf};

#[derive(Clone, PartialEq)]
pub enum Location {
    /// With whether it was written with a slash at its end.
    Path(PathBuf, bool),
    S3 {
        bucket: String,
        key: String,
    },
}

impl Location {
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
            None => Ok(Self::Path(std::path::absolute(path_of(text))?, text.ends_with('/'))),
        }
    }

    /// Taken as a folder or a prefix, whatever it looks like.
    pub fn shelf(&self) -> Result<Shelf> {
        Ok(match self {
            Self::Path(path, _) => Shelf::Folder(path.clone()),
            Self::S3 { bucket, key } => Shelf::in_bucket(bucket, key)?,
        })
    }

    /// `None` if it is a folder or a prefix.
    fn item(&self) -> Result<Option<Item>> {
        let (shelf, name) = match self {
            Self::Path(path, ends_with_slash) if !ends_with_slash && !path.is_dir() => {
                let (folder, name) =
                    path.parent().zip(path.file_name()).context("it is not the path of a file")?;
                (Shelf::Folder(folder.into()), name.to_string_lossy().into_owned())
            }
            Self::S3 { bucket, key } if key.ends_with(".backup") || key.ends_with(".archive") => {
                let (prefix, name) = key.rsplit_once('/').unwrap_or(("", key));
                (Shelf::in_bucket(bucket, prefix)?, name.into())
            }
            _ => return Ok(None),
        };
        Ok(Some(shelf.item(name)))
    }

    pub fn for_new(&self, series: Series, now: Millis) -> Result<Item> {
        self.item()?.map_or_else(|| Ok(self.shelf()?.item(series.name_at(now)?)), Ok)
    }

    /// In a folder or under a prefix, the newest backup, or else the newest archive.
    pub async fn existing(&self) -> Result<Item> {
        if let Some(item) = self.item()? {
            return Ok(item);
        }
        let shelf = self.shelf()?;
        let backup = [Series::ByHand.on(&shelf).await?, Series::Scheduled.on(&shelf).await?].concat();
        let newest = backup.into_iter().max().or(Series::Archives.on(&shelf).await?.pop());
        Ok(shelf
            .item(newest.context("it holds no backup that memoryd has named; give the backup's own name")?.1))
    }
}
