//! One source, and what is known about its files.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use memoryd_engine::Engine;
use memoryd_sync::{Folder, Syncer, read_file};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::store::EngineStore;
use super::watcher::FolderWatcher;
use crate::settings::Source;

/// Some changes give no event, such as those that another machine makes on a network disk.
const SCAN_INTERVAL: Duration = Duration::from_secs(60);
/// How soon a folder is scanned again if it is missing, empty or not watched.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// A sync that the store has refused is repeated less often, since it reads every changed file again.
const FAILURE_INTERVAL: Duration = Duration::from_secs(15);
const GONE: &str = "the folder has gone, so its notes stay as they are";
const SHOWN_WARNINGS: usize = 3;

/// A folder's device, inode and time of creation. They change when a disk is mounted on it, or unmounted.
type FolderId = (u64, u64, Option<SystemTime>);
/// A file's inode, size and time of its last change, in seconds and nanoseconds.
type Stamp = (u64, u64, i64, i64);

fn id_of(folder: &Folder) -> Option<FolderId> {
    folder.root.metadata().ok().map(|root| (root.dev(), root.ino(), root.created().ok()))
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

pub struct Follower {
    engine: Engine,
    source: Source,
    excluded: Vec<PathBuf>,
    changed: Arc<Notify>,
    stop: CancellationToken,
    watcher: Option<(FolderId, FolderWatcher)>,
    /// The folder that the last successful sync read, and the stamps that its files had.
    synced: Option<(FolderId, HashMap<PathBuf, Stamp>)>,
    /// The files that cannot be read, with the reasons.
    errors: BTreeMap<PathBuf, String>,
    warnings: BTreeMap<PathBuf, String>,
    /// The longest wait until the next scan.
    pub scan_interval: Duration,
}

impl Follower {
    pub fn new(
        engine: Engine,
        source: Source,
        excluded: Vec<PathBuf>,
        changed: Arc<Notify>,
        stop: CancellationToken,
    ) -> Self {
        let (errors, warnings) = Default::default();
        Self {
            engine,
            source,
            excluded,
            changed,
            stop,
            watcher: None,
            synced: None,
            errors,
            warnings,
            scan_interval: RETRY_INTERVAL,
        }
    }

    fn watch(&mut self, id: FolderId, folder: &Folder) -> notify::Result<()> {
        let mut watcher = match self.watcher.take() {
            Some((watched, watcher)) if watched == id => watcher,
            _ => FolderWatcher::new(&self.changed)?,
        };
        let covered = watcher.cover(folder);
        self.watcher = Some((id, watcher));
        covered
    }

    /// `changed` is sorted.
    async fn store(&mut self, id: FolderId, folder: &Folder, changed: Vec<&PathBuf>) -> Result<()> {
        let store = EngineStore { engine: self.engine.clone(), user: self.source.user.clone() };
        let mut syncer = Syncer::begin(store, &self.source.options, false).await?;
        let is_unchanged =
            |path: &PathBuf| folder.notes.contains(path) && changed.binary_search(&path).is_err();
        self.errors.retain(|path, _| is_unchanged(path));
        self.warnings.retain(|path, _| is_unchanged(path));
        for path in changed {
            ensure!(!self.stop.is_cancelled(), "it was stopped");
            match read_file(path, &self.source.options) {
                Ok(notes) => {
                    syncer.add(notes.file).await?;
                    let secrets = (notes.redacted > 0).then(|| memoryd_secrets::describe(notes.redacted));
                    self.warnings.extend(notes.warning.or(secrets).map(|warning| (path.clone(), warning)));
                }
                Err(error) => _ = self.errors.insert(path.clone(), format!("it is left out: {error:#}")),
            }
        }
        // The disk may have gone while its files were read.
        ensure!(id_of(folder) == Some(id), GONE);
        syncer.finish(|path| folder.has_lost(path)).await
    }

    fn describe(&self, folder: &Folder, watched: &notify::Result<()>) -> String {
        let mut parts = vec![format!(
            "{} {}",
            folder.notes.len(),
            if folder.notes.len() == 1 { "file" } else { "files" }
        )];
        parts.extend(
            watched.as_ref().err().map(|error| format!("it is polled, since it cannot be watched: {error}")),
        );
        let unreadable = folder.unreadable.iter().map(|(path, why)| (path, why));
        let mut warnings = unreadable.chain(&self.errors).chain(&self.warnings);
        let shown = warnings.by_ref().take(SHOWN_WARNINGS);
        parts.extend(shown.map(|(path, why)| {
            format!("{}: {why}", path.strip_prefix(&folder.root).unwrap_or(path).display())
        }));
        parts.extend(
            Some(warnings.count()).filter(|&more| more > 0).map(|more| format!("{more} more warnings")),
        );
        parts.join("; ")
    }

    /// Syncs the files that have changed, and describes the source's state. It blocks on the disk.
    pub async fn sync(&mut self) -> Result<String> {
        self.scan_interval = RETRY_INTERVAL;
        let folder = Folder::scan(&self.source.folder, &self.excluded)
            .context("the folder cannot be read, so its notes stay as they are")?;
        let id = id_of(&folder).context(GONE)?;
        let watched = self.watch(id, &folder);
        let earlier = self.synced.as_ref().filter(|(synced, _)| *synced == id).map(|(_, stamps)| stamps);
        if folder.is_empty && earlier.is_none() {
            return Ok("the folder is empty or not mounted, so its notes stay as they are".into());
        }
        let stamps: HashMap<_, _> =
            folder.notes.iter().filter_map(|path| Some((path.clone(), stamp_of(path)?))).collect();
        if earlier != Some(&stamps) {
            let has_changed =
                |path: &&PathBuf| earlier.is_none_or(|earlier| earlier.get(*path) != stamps.get(*path));
            let changed = folder.notes.iter().filter(has_changed).collect();
            self.scan_interval = FAILURE_INTERVAL;
            self.store(id, &folder, changed).await?;
            self.synced = Some((id, stamps));
        }
        self.scan_interval = if watched.is_ok() { SCAN_INTERVAL } else { RETRY_INTERVAL };
        Ok(self.describe(&folder, &watched))
    }
}
