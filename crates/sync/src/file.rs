//! Reads one file of notes from the disk.

use std::fs::File;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use memoryd_formats::Options;
use memoryd_formats::notes::{self, Notes};

/// `path` identifies the file in the store, so it must be canonical.
pub fn read_file(path: &Path, options: &Options) -> Result<Notes> {
    let file = File::open(path)?;
    let modified = file.metadata()?.modified()?.duration_since(UNIX_EPOCH).ok();
    let mut notes = notes::read(path.to_str().context("its name is not UTF-8; rename it")?, file, options)?;
    notes.file.modified_at = modified.and_then(|since| since.as_millis().try_into().ok());
    Ok(notes)
}
