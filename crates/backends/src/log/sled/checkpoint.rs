//! The checkpoint file, which says what sled holds and which part of the log that covers.

use std::path::Path;

use memoryd_store::{Bytes, Error, Result};
use serde::{Deserialize, Serialize};

use super::ranges::Ranges;
use crate::disk;
use crate::encoding::{decode, encode};
use crate::log::key_index::Summary;
use crate::log::position::ValuePointer;

pub const CHECKPOINT_FILE: &str = "checkpoint";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The name of sled's folder. Each new tree gets another, because a closed sled may still touch its files.
    pub tree: String,
    pub summary: Summary,
    pub ranges: Ranges,
    /// The edits that sled may lack, if a crash came while it was applying them.
    pub unfinished: Vec<(Bytes, Option<ValuePointer>)>,
}

impl Checkpoint {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(CHECKPOINT_FILE);
        let Some(file) = disk::read_if_exists(&path)? else { return Ok(None) };
        match file.split_first_chunk() {
            Some((checksum, body)) if crc32fast::hash(body).to_be_bytes() == *checksum => {
                decode(body).map(Some)
            }
            _ => Err(Error::Corrupt(format!("{} is unreadable", path.display()))),
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let body = encode(self);
        disk::replace(
            &folder.join(CHECKPOINT_FILE),
            &[&crc32fast::hash(&body).to_be_bytes()[..], &body].concat(),
        )
    }
}
