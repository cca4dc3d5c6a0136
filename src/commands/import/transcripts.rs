//! Imports the hosts' transcripts into their projects. A turn that a hook has stored is not stored again.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use memoryd_client::Client;
use memoryd_hosts::{Line, Role, Transcript, Turn};
use memoryd_protocol::{DEFAULT_COLLECTION, Digest, Millis, Name, Project};

use super::batches::{Batches, Origin};
use super::report::Report;
use crate::output;

/// The project of the transcripts that name no folder. As global memories, they would reach every project.
const UNPLACED: &str = "unknown-folder";

pub struct Rules {
    /// The collection for every turn, in place of its project's.
    pub collection: Option<Name>,
    pub redacts_secrets: bool,
}

/// Returns the transcripts among these files. One that cannot be opened is not known to be one.
pub fn among<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<Transcript> {
    let is_json = |path: &&PathBuf| path.extension().is_some_and(|it| it == "jsonl" || it == "json");
    paths.into_iter().filter(is_json).filter_map(|path| Transcript::recognise(path).ok()?).collect()
}

/// Returns the transcripts in a host's folder, which a repository of dotfiles is likely to ignore.
pub fn in_host_folder(folder: &Path) -> Vec<Transcript> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    among(&entries.map(|entry| entry.into_path()).filter(|path| path.is_file()).collect::<Vec<_>>())
}

/// Tells the turns that were said again from those that were only written again. It takes about 100 bytes a turn.
#[derive(Default)]
struct Repeats {
    /// A forked or resumed session copies earlier turns with their times.
    timed: HashSet<(Millis, Digest)>,
    counts: HashMap<(Name, Digest), u64>,
    last: HashMap<Name, Digest>,
}

impl Repeats {
    /// Returns the number of equal turns before this one in its session, or `None` if it is a copy.
    fn count(&mut self, session: &Name, turn: &Turn) -> Option<u64> {
        let is_copy = turn.at.is_some_and(|at| !self.timed.insert((at, turn.digest)));
        // A hook cannot tell a turn that equals the last from an event that fires twice.
        if is_copy || self.last.insert(session.clone(), turn.digest) == Some(turn.digest) {
            return None;
        }
        let count =
            self.counts.entry((session.clone(), turn.digest)).and_modify(|count| *count += 1).or_default();
        Some(*count).filter(|&count| count == 0 || turn.role != Role::Summary)
    }
}

struct Importer<'a> {
    client: &'a Client,
    rules: &'a Rules,
    batches: &'a mut Batches,
    report: &'a mut Report,
    repeats: Repeats,
    /// The project of each folder and remote that has been seen.
    projects: HashMap<(PathBuf, Option<String>), Option<Project>>,
}

impl Importer<'_> {
    /// Returns `None` if the project's conversations are not to be stored.
    async fn collection(&mut self, folder: Option<PathBuf>, remote: Option<String>) -> Result<Option<Name>> {
        if self.rules.collection.is_some() {
            return Ok(self.rules.collection.clone());
        }
        let key = (folder.clone().unwrap_or_default(), remote);
        if !self.projects.contains_key(&key) {
            let project = match &folder {
                Some(folder) => {
                    memoryd_projects::of_past_folder(self.client, folder, key.1.as_deref()).await?
                }
                None => Some(memoryd_projects::named(self.client, UNPLACED).await?),
            };
            self.report.projects.extend(project.iter().filter(|it| it.capture).map(|it| it.name.clone()));
            self.projects.insert(key.clone(), project);
        }
        Ok(match &self.projects[&key] {
            Some(project) => project.capture.then(|| project.collection()),
            None => Some(DEFAULT_COLLECTION.into()),
        })
    }

    async fn import(&mut self, transcript: &Transcript) -> Result<()> {
        let file: Rc<str> = transcript.path.display().to_string().into();
        for line in transcript.read()? {
            let (session, folder, remote, mut turn) = match line? {
                Line::Turn { session, folder, remote, turn } => (session, folder, remote, turn),
                Line::Skipped(why) => {
                    self.report.leave_out(why, 1);
                    continue;
                }
            };
            let Some(collection) = self.collection(folder.clone(), remote).await? else {
                self.report.leave_out("turns of projects whose capture is off", 1);
                continue;
            };
            let Some(repeat) = self.repeats.count(&session, &turn) else {
                self.report.skipped += 1;
                continue;
            };
            self.report.redacted += if self.rules.redacts_secrets { turn.redact() } else { 0 };
            let folder = folder.as_deref().unwrap_or(Path::new(""));
            let memory = turn.memory(transcript.host, &session, &collection, folder, repeat)?;
            self.batches
                .add(Origin { file: file.clone(), position: None }, None, memory, self.report)
                .await?;
        }
        Ok(())
    }
}

/// Transcripts are too large to read twice, so one that cannot be read whole is reported, and the others go on.
pub async fn store(
    client: &Client,
    mut transcripts: Vec<Transcript>,
    rules: &Rules,
    batches: &mut Batches,
    report: &mut Report,
) -> Result<()> {
    // An original comes before its forks, so that the turns that they share stay in its session.
    let age = |path: &Path| path.metadata().and_then(|file| file.created().or(file.modified())).ok();
    transcripts.sort_by_cached_key(|it| (age(&it.path), it.path.clone()));
    let bar = output::progress("Importing", transcripts.len() as u64, "{pos} of {len} transcripts")?;
    let mut importer =
        Importer { client, rules, batches, report, repeats: Repeats::default(), projects: HashMap::new() };
    for transcript in bar.wrap_iter(transcripts.iter()) {
        match importer.import(transcript).await {
            Ok(()) => {}
            Err(error) if error.is::<memoryd_client::Error>() => return Err(error),
            Err(error) => importer.report.add_failure(&transcript.path.display().to_string(), &error),
        }
    }
    Ok(())
}
