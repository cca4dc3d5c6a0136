//! Small steps on files that several parts of the binary take.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};

/// The path of this program. `main` reads it at once, because it is lost when an upgrade replaces the file.
pub static BINARY: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());

pub fn binary() -> Result<&'static Path> {
    BINARY.as_deref().context("the path of the memoryd program is not known")
}

/// Creates the folder of `file`, for this OS user alone, unless it exists.
pub fn create_parent(file: &Path) -> Result<&Path> {
    let folder = file.parent().with_context(|| format!("{} is not the path of a file", file.display()))?;
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map(|()| folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Makes `link` a symbolic link to `target` in one step, whatever was there.
pub fn replace_with_link(link: &Path, target: &Path) -> Result<()> {
    let draft = tempfile::Builder::new().make_in(create_parent(link)?, |draft| symlink(target, draft))?;
    Ok(draft.persist(link)?)
}
