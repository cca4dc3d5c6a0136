//! Reads the configuration file again when it is saved, or on SIGHUP.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use memoryd_client::folders::{Folders, SETTINGS_FILE};
use memoryd_engine::Engine;
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{Notify, watch};

use crate::files::create_parent;
use crate::global_flags::GlobalFlags;
use crate::settings::{Alerting, ResolvedSetting, Schedule, Settings, Source};

/// An editor saves in several steps, and the file can be empty or missing between them.
const DEBOUNCE: Duration = Duration::from_millis(200);

/// Watches the settings file in each place where it can appear, and the link that moves its folder.
pub fn watch_settings(requested: &Arc<Notify>) -> Option<RecommendedWatcher> {
    let watch = || {
        let folders = Folders::find()?;
        let (current, config) = (folders.settings_file(), &folders.config);
        create_parent(&current)?;
        let others = [config.default.clone()].into_iter().chain(config.moved());
        let files = others.map(|folder| folder.join(SETTINGS_FILE)).chain([current, config.link()]);
        watch_files(files, Arc::clone(requested))
    };
    watch()
        .inspect_err(|error| tracing::warn!(%error, "the settings cannot be watched; SIGHUP reloads them"))
        .ok()
}

/// Watches the files' folders, since a file that is saved by renaming is a new file.
fn watch_files(named: impl Iterator<Item = PathBuf>, requested: Arc<Notify>) -> Result<RecommendedWatcher> {
    let mut files = BTreeSet::new();
    for file in named {
        let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
        files.extend(folder.zip(file.file_name()).map(|(folder, name)| folder.join(name)));
        files.extend(file.canonicalize().ok().filter(|target| target.is_file()));
    }
    let wanted = files.clone();
    let on_event = move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| event.need_rescan() || event.paths.iter().any(|it| wanted.contains(it))) {
            requested.notify_one();
        }
    };
    // The key file may be in the same folder, and is read every second.
    let mut watcher =
        RecommendedWatcher::new(on_event, Config::default().with_event_kinds(EventKindMask::CORE))?;
    for folder in files.iter().filter_map(|file| file.parent()) {
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}

pub struct Reloader {
    pub engine: Engine,
    pub flags: GlobalFlags,
    pub at_start: Vec<ResolvedSetting>,
    pub schedule: watch::Sender<Schedule>,
    pub sources: watch::Sender<Vec<Source>>,
    pub alerting: watch::Sender<Alerting>,
}

impl Reloader {
    pub async fn run(self, requested: Arc<Notify>, mut watcher: Option<RecommendedWatcher>) {
        loop {
            requested.notified().await;
            while tokio::time::timeout(DEBOUNCE, requested.notified()).await.is_ok() {}
            // The file may now be in another folder.
            drop(std::mem::replace(&mut watcher, watch_settings(&requested)));
            let notices = self.reload().await.unwrap_or_else(|error| vec![format!("{error:#}")]);
            notices.iter().for_each(|notice| tracing::warn!("{}", crate::output::escape_controls(notice)));
            self.engine.set_notices(notices);
        }
    }

    async fn reload(&self) -> Result<Vec<String>> {
        let flags = self.flags.clone();
        let settings = match tokio::task::spawn_blocking(move || Settings::read(&flags)).await? {
            Ok(settings) => settings,
            Err(error) => return Ok(vec![format!("{error:#}; the earlier settings stay in force")]),
        };
        self.schedule.send_replace(settings.schedule);
        self.sources.send_replace(settings.sources);
        self.alerting.send_replace(settings.alerting);
        // This runs as its own task, because a shutdown must not cancel it while it has paused a user's writes.
        let engine = self.engine.clone();
        tokio::spawn(async move { engine.reconfigure(settings.engine).await }).await??;
        tracing::info!("reloaded the settings");
        let has_changed = |now: &&ResolvedSetting| {
            !self.at_start.iter().any(|it| it.name == now.name && it.value == now.value)
        };
        let waiting = settings.resolved.iter().filter(|now| now.needs_restart()).filter(has_changed);
        Ok(waiting
            .map(|now| format!("`{}` has changed, and needs a restart: run `memoryd stop`", now.name))
            .collect())
    }
}
