//! Reads what tells one folder from another.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use memoryd_client::protocol::{Checkout, Digest, Name};

use crate::git::Repository;
use crate::remote;

/// This file in a repository's data folder holds its id, and the place where the file was last read.
const ID_FILE: &str = "memoryd-id";
/// A clone of a clone of a local folder is followed this far.
const LOCAL_ORIGINS: usize = 8;

#[derive(Clone)]
pub struct Identity {
    pub checkout: Checkout,
    pub repository: Option<Repository>,
    /// The ids of the local repositories that this one was cloned from.
    pub ancestors: Vec<Name>,
    /// The path of a local origin that has since been moved or replaced.
    pub missing_origin: Option<PathBuf>,
    /// This is false if the origin is missing, or if git cannot be run.
    pub knows_origin: bool,
}

pub fn checkout_id(digest: Digest) -> Name {
    format!("{:016x}", digest.bits() as u64).into()
}

/// Returns an id that stays the same when the folder is moved within its file system. A new folder can get a
/// deleted one's inode, so the time of creation is part of the id, or the path where that time is not kept.
fn folder_id(folder: &Path) -> Result<Name> {
    let found = folder.metadata().with_context(|| format!("cannot read {}", folder.display()))?;
    let created = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let digest = Digest::of(&(found.ino(), created.ok_or(folder.to_string_lossy())));
    Ok(checkout_id(digest))
}

fn read_id_file(data: &Path) -> Option<(Name, PathBuf)> {
    let text = fs::read_to_string(data.join(ID_FILE)).ok()?;
    let (id, place) = text.strip_suffix('\n')?.split_once('\n')?;
    Some((id.into(), place.into())).filter(|_| id.len() == 16)
}

/// Returns an id that also survives a move to another disk or machine. A copy beside its original gets a new one.
fn repository_id(repository: &Repository) -> Result<Name> {
    let data = &repository.0;
    let is_copy_of = |id: &Name, original: &Path| {
        read_id_file(original).is_some_and(|(other, _)| other == *id)
            && folder_id(original).ok() != folder_id(data).ok()
    };
    let id = match read_id_file(data) {
        Some((id, place)) if place == *data => return Ok(id),
        Some((id, place)) if !is_copy_of(&id, &place) => id,
        // A folder that becomes a repository keeps its id, and with that its project.
        _ => folder_id(repository.folder())?,
    };
    // In a repository that cannot be written, the same id is worked out again each time.
    fs::write(data.join(ID_FILE), format!("{id}\n{}\n", data.display())).ok();
    Ok(id)
}

fn is_home_or_above(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    home.as_deref().unwrap_or(Path::new("/")).starts_with(folder)
}

impl Identity {
    /// Returns `None` for a folder that cannot be a project.
    pub fn of(folder: &Path) -> Result<Option<Self>> {
        let folder = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        // A repository of settings files in the home folder is not the project of everything below it.
        let repository = Repository::around(&folder).filter(|it| !is_home_or_above(it.folder()));
        let (id, folder) = match &repository {
            Some(repository) => (repository_id(repository)?, repository.folder()),
            None if is_home_or_above(&folder) => return Ok(None),
            None => (folder_id(&folder)?, &*folder),
        };
        let checkout = Checkout { id, folder: folder.display().to_string().into(), origin: None };
        let mut identity =
            Self { checkout, repository, ancestors: Vec::new(), missing_origin: None, knows_origin: true };
        identity.follow_origins()?;
        Ok(Some(identity))
    }

    fn follow_origins(&mut self) -> Result<()> {
        let Some(mut clone) = self.repository.clone() else { return Ok(()) };
        while self.ancestors.len() < LOCAL_ORIGINS {
            let remote = clone.remote();
            self.knows_origin = remote.is_ok();
            let Ok(Some(url)) = remote else { break };
            let Some(path) = remote::local_path(&url).map(|path| clone.folder().join(path)) else {
                self.checkout.origin = remote::normalise(&url);
                break;
            };
            // An origin that is still empty has not been pushed to yet, and may as well be unrelated.
            let is_related =
                |origin: &Repository| clone.early_commit().is_none_or(|it| origin.has_commit(&it));
            let Some(origin) = Repository::at(&path).filter(is_related) else {
                self.knows_origin = false;
                self.missing_origin = Some(Repository(path.components().collect()).folder().to_owned());
                break;
            };
            let id = repository_id(&origin)?;
            self.checkout.origin = Some(id.clone());
            self.ancestors.push(id);
            clone = origin;
        }
        Ok(())
    }
}
