//! The keyring of a backend on the local disk. It has its own file, because a database would keep old copies.

use std::fs;
use std::path::{Path, PathBuf};

use memoryd_store::{Bytes, Error, Head, Result};

use crate::disk::{self, IoResult};

const STAGED_PREFIX: &str = "keyring.";

/// The file holds two copies, because one bad byte would otherwise make every memory unreadable.
fn encode(keyring: &[u8]) -> Vec<u8> {
    [&crc32fast::hash(keyring).to_be_bytes(), keyring].concat().repeat(2)
}

fn decode(file: &[u8]) -> Option<&[u8]> {
    let (first, second) = file.split_at(file.len() / 2);
    verify(first).or_else(|| verify(second)).or_else(|| first_copy(file))
}

fn verify(copy: &[u8]) -> Option<&[u8]> {
    let (checksum, keyring) = copy.split_first_chunk()?;
    (crc32fast::hash(keyring).to_be_bytes() == *checksum && !keyring.is_empty()).then_some(keyring)
}

/// Finds the end of the first copy by its checksum, for a file that has been cut or extended.
fn first_copy(file: &[u8]) -> Option<&[u8]> {
    let (checksum, rest) = file.split_first_chunk()?;
    let mut hasher = crc32fast::Hasher::new();
    let last = rest.iter().position(|&byte| {
        hasher.update(&[byte]);
        hasher.clone().finalize().to_be_bytes() == *checksum
    })?;
    Some(&rest[..=last])
}

fn read_from(path: &Path) -> Result<Option<Bytes>> {
    let Some(file) = disk::read_if_exists(path)? else { return Ok(None) };
    let damaged = || Error::Corrupt(format!("{} is unreadable; restore a backup", path.display()));
    decode(&file).map(|keyring| Some(Bytes::from(keyring))).ok_or_else(damaged)
}

/// The keyring in a folder.
pub struct KeyringFile<'a>(pub &'a Path);

impl KeyringFile<'_> {
    pub fn path(&self) -> PathBuf {
        self.0.join("keyring")
    }

    pub fn read(&self) -> Result<Option<Bytes>> {
        read_from(&self.path())
    }

    pub fn read_existing(&self) -> Result<Bytes> {
        self.read()?.ok_or_else(|| Error::Corrupt(format!("{} is missing", self.path().display())))
    }

    /// Returns the checksum of the keyring that belongs to `head`, even if it is not installed yet.
    pub fn checksum_at(&self, head: Head) -> Result<Option<u32>> {
        let keyring =
            read_from(&self.staged(head))?.map_or_else(|| self.read(), |staged| Ok(Some(staged)))?;
        Ok(keyring.map(|keyring| crc32fast::hash(&keyring)))
    }

    /// Fails unless the keyring that belongs to `head` is the one that the commit recorded.
    pub fn check(&self, head: Head, checksum: Option<u32>) -> Result<()> {
        if self.checksum_at(head)? != checksum {
            return Err(Error::Corrupt(format!(
                "the keyring and the records in {} are from different commits; if the folder is a copy, copy it again",
                self.0.display()
            )));
        }
        Ok(())
    }

    /// Writes a new keyring under a temporary name, until the commit of `head` has happened.
    pub fn stage(&self, head: Head, keyring: &[u8]) -> Result<()> {
        disk::write_synced(&self.staged(head), &encode(keyring))?;
        disk::sync(self.0)
    }

    /// The temporary name of the keyring that belongs to the commit of `head`.
    fn staged(&self, head: Head) -> PathBuf {
        self.0.join(format!("{STAGED_PREFIX}{:032x}", head.commit))
    }

    /// Installs the keyring that was staged for `head`, and removes those whose commits never happened.
    pub fn finish_staged(&self, head: Head) -> Result<()> {
        for path in disk::list(self.0)? {
            if path == self.staged(head) {
                fs::rename(&path, self.path()).at(&path)?;
            } else if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(STAGED_PREFIX)) {
                fs::remove_file(&path).at(&path)?;
            }
        }
        disk::sync(self.0)
    }

    /// Like [`Self::finish_staged`], for a store that is being opened. It also replaces a damaged copy.
    pub fn recover(&self, head: Head) -> Result<()> {
        self.finish_staged(head)?;
        let file = disk::read_if_exists(&self.path())?.unwrap_or_default();
        if let Some(whole) = decode(&file).map(encode).filter(|whole| *whole != file) {
            tracing::warn!("one of the keyring's two copies was damaged, and is restored from the other");
            disk::replace(&self.path(), &whole)?;
        }
        Ok(())
    }
}
