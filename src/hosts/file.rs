//! Finds and reads a host's file.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Claude Code keeps its history in the file that lists its MCP servers.
const FILE_BYTES: u64 = 64 << 20;

pub fn home() -> Result<PathBuf> {
    std::env::home_dir().context("there is no home folder")
}

/// Returns `None` if the file does not exist.
pub fn read(path: &Path) -> Result<Option<String>> {
    let mut text = String::new();
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?.take(FILE_BYTES + 1).read_to_string(&mut text)?,
    };
    ensure!(text.len() as u64 <= FILE_BYTES, "it is larger than the limit of {FILE_BYTES} bytes");
    Ok(Some(text))
}
