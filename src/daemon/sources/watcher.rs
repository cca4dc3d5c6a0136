//! Wakes a source's task when something in its folder changes.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use memoryd_formats::notes::has_notes_extension;
use memoryd_sync::Folder;
use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, WatchedPath, Watcher};
use tokio::sync::Notify;

/// inotify needs a watch for each folder, and an ignored one such as `node_modules` could use them all up.
const WATCHES_EACH_FOLDER: bool = cfg!(target_os = "linux");

fn matters(event: &Event) -> bool {
    let is_read_by_scan = |path: &PathBuf| {
        has_notes_extension(path) || path.ends_with(".gitignore") || path.ends_with(".ignore")
    };
    match event.kind {
        _ if event.need_rescan() => true,
        EventKind::Access(_) => false,
        EventKind::Modify(ModifyKind::Data(_)) => event.paths.iter().any(is_read_by_scan),
        _ => true,
    }
}

pub struct FolderWatcher {
    watcher: RecommendedWatcher,
    changed: Arc<Notify>,
}

impl FolderWatcher {
    pub fn new(changed: &Arc<Notify>) -> notify::Result<Self> {
        let notified = Arc::clone(changed);
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if event.as_ref().is_ok_and(matters) {
                notified.notify_one();
            }
        })?;
        Ok(Self { watcher, changed: Arc::clone(changed) })
    }

    /// Watches the folders that a scan has found, and no others.
    pub fn cover(&mut self, folder: &Folder) -> notify::Result<()> {
        let (wanted, mode) = match WATCHES_EACH_FOLDER {
            true => (&folder.folders[..], RecursiveMode::NonRecursive),
            false => (std::slice::from_ref(&folder.root), RecursiveMode::Recursive),
        };
        let mut wanted: HashSet<&PathBuf> = wanted.iter().collect();
        for WatchedPath { path, .. } in self.watcher.watched_paths()? {
            if !wanted.remove(&path) {
                self.watcher.unwatch(&path).ok();
            }
        }
        for path in wanted.into_iter().filter(|path| !folder.unreadable.iter().any(|(it, _)| it == *path)) {
            self.watcher.watch(path, mode)?;
            // A file may have been added between the scan and the watch.
            self.changed.notify_one();
        }
        Ok(())
    }
}
