//! The paths of the store's files.

use std::path::PathBuf;

use crate::disk::KeyringFile;

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn head_file(&self) -> PathBuf {
        self.0.join("head")
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn keyring(&self) -> KeyringFile<'_> {
        KeyringFile(&self.0)
    }

    pub fn sled(&self) -> PathBuf {
        self.0.join("sled")
    }

    pub fn large(&self) -> PathBuf {
        self.0.join("large")
    }
}
