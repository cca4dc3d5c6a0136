//! File operations that several parts of the binary share.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};

/// The path of this program. `main` reads it at once, because it is lost when an upgrade replaces the file.
pub static BINARY: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());

pub fn binary() -> Result<&'static Path> {
    BINARY.as_deref().context("the path of the memoryd program is not known")
}

/// Creates the folder of `file` if it is missing, with access for this OS user only.
pub fn create_parent(file: &Path) -> Result<&Path> {
    let folder = file.parent().with_context(|| format!("{} is not the path of a file", file.display()))?;
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map(|()| folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Atomically replaces `file` with one that only this OS user can read, and syncs it to disk.
pub fn replace_file(file: &Path, contents: &[u8]) -> Result<()> {
    let folder = create_parent(file)?;
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(contents)?;
    temporary.as_file().sync_all()?;
    temporary.persist(file)?;
    Ok(fs::File::open(folder)?.sync_all()?)
}

/// Atomically replaces whatever is at `link` with a symbolic link to `target`.
pub fn replace_with_link(link: &Path, target: &Path) -> Result<()> {
    let temporary =
        tempfile::Builder::new().make_in(create_parent(link)?, |temporary| symlink(target, temporary))?;
    Ok(temporary.persist(link)?)
}
