//! Keeps, in a shadow folder, what each file and folder held when it was last synced.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

/// Returns an identity that survives renames, and differs for a later file that reuses the inode.
pub fn identity(file: &Metadata) -> String {
    let born = file.created().unwrap().duration_since(UNIX_EPOCH).unwrap().as_nanos();
    format!("{}{}-{born}", if file.is_dir() { 'd' } else { 'f' }, file.ino())
}

/// A folder is recorded as one line for each entry: its identity, a space and its name.
pub fn record(path: &Path, shadow: &Path) -> io::Result<()> {
    let (found, draft) = (path.metadata()?, shadow.join("draft"));
    if found.is_dir() {
        let line = |entry: fs::DirEntry| {
            Some(format!("{} {}\n", identity(&entry.metadata().ok()?), entry.file_name().display()))
        };
        fs::write(&draft, fs::read_dir(path)?.flatten().filter_map(line).collect::<String>())?;
    } else {
        fs::copy(path, &draft)?;
    }
    fs::rename(draft, shadow.join(identity(&found)))
}
