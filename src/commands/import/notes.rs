//! Checks files of notes, and brings the store into step with them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use memoryd_client::Client;
use memoryd_formats::Options;
use memoryd_protocol::{ListNoteFiles, NotesSynced, SyncNotes, SyncedFiles};
use memoryd_sync::{Folder, NoteStore, Syncer, read_file};

use super::report::Report;
use crate::output;

const COUNTER: &str = "{human_pos} of {human_len} files";

struct Daemon<'a>(&'a Client);

impl NoteStore for Daemon<'_> {
    async fn list(&self, request: ListNoteFiles) -> Result<SyncedFiles> {
        Ok(self.0.notes_list(&request).await?)
    }

    async fn sync(&self, request: SyncNotes) -> Result<NotesSynced> {
        Ok(self.0.notes_sync(&request).await?)
    }
}

pub struct NoteFiles {
    options: Options,
    paths: BTreeSet<PathBuf>,
    folders: Vec<Folder>,
    /// The files that cannot be read. Their memories stay as they are.
    bad: BTreeSet<PathBuf>,
}

impl NoteFiles {
    pub fn new(options: Options) -> Self {
        Self { options, paths: BTreeSet::new(), folders: Vec::new(), bad: BTreeSet::new() }
    }

    pub fn add_file(&mut self, canonical_path: PathBuf) {
        self.paths.insert(canonical_path);
    }

    pub fn add_folder(&mut self, folder: Folder, report: &mut Report) -> Result<()> {
        for (path, why) in &folder.unreadable {
            report.skip_bad(&path.display().to_string(), &anyhow!("it cannot be read: {why}"))?;
        }
        if folder.is_empty {
            let warning = "it is empty, like a disk that is not mounted, so nothing was superseded";
            report.warn(&folder.root.display().to_string(), warning);
        } else {
            self.paths.extend(folder.notes.iter().cloned());
            self.folders.push(folder);
        }
        Ok(())
    }

    pub fn check(&mut self, report: &mut Report) -> Result<()> {
        for path in
            output::progress("Checking", self.paths.len() as u64, COUNTER)?.wrap_iter(self.paths.iter())
        {
            let name = path.display().to_string();
            match read_file(path, &self.options) {
                Ok(notes) => {
                    report.leave_out("with no text", notes.empty.max(notes.file.notes.0.is_empty().into()));
                    report.redacted += notes.redacted;
                    notes.warning.iter().for_each(|warning| report.warn(&name, warning));
                }
                Err(error) => {
                    report.skip_bad(&name, &error)?;
                    self.bad.insert(path.clone());
                }
            }
        }
        Ok(())
    }

    async fn sync(&self, syncer: &mut Syncer<Daemon<'_>>) -> Result<()> {
        let bar = output::progress("Storing", self.paths.len() as u64, COUNTER)?;
        for path in bar.wrap_iter(self.paths.difference(&self.bad)) {
            syncer
                .add(read_file(path, &self.options).with_context(|| path.display().to_string())?.file)
                .await?;
        }
        let is_lost =
            |path: &Path| !self.paths.contains(path) && self.folders.iter().any(|it| it.has_lost(path));
        syncer.finish(is_lost).await
    }

    pub async fn store(self, client: &Client, revives: bool, report: &mut Report) -> Result<()> {
        if self.paths.is_empty() && self.folders.is_empty() {
            return Ok(());
        }
        let mut syncer = Syncer::begin(Daemon(client), &self.options, revives).await?;
        let synced = self.sync(&mut syncer).await;
        report.add_synced(&syncer.totals);
        synced
    }
}
