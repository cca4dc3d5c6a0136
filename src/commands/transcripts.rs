//! Imports the hosts' transcripts into their projects. A turn that a hook has stored is not stored again.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use memoryd_client::Client;
use memoryd_hosts::{Line, Role, Transcript, Turn};
use memoryd_protocol::{DEFAULT_COLLECTION, Digest, Import, Imported, Incoming, Millis, Name, Project};

use crate::output;

/// A batch is sent once it has this many turns, or `BATCH_BYTES` bytes.
const BATCH_TURNS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;
/// The project of the transcripts that name no folder. As global memories, they would reach every project.
const UNPLACED: &str = "unknown-folder";

pub struct Rules {
    /// The collection for every turn, in place of its project's.
    pub collection: Option<Name>,
    pub redacts_secrets: bool,
    pub revives: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub totals: Imported,
    pub secrets: usize,
    pub left_out: BTreeMap<&'static str, u64>,
    pub projects: BTreeSet<Name>,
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
    outcome: &'a mut Outcome,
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
            self.outcome.projects.extend(project.iter().filter(|it| it.capture).map(|it| it.name.clone()));
            self.projects.insert(key.clone(), project);
        }
        Ok(match &self.projects[&key] {
            Some(project) => project.capture.then(|| project.collection()),
            None => Some(DEFAULT_COLLECTION.into()),
        })
    }

    async fn send(&mut self, memories: Vec<Incoming>) -> Result<()> {
        if memories.is_empty() {
            return Ok(());
        }
        let import =
            Import { memories, more: Some(true), revive: Some(self.rules.revives), ..Import::default() };
        let (counts, totals) = (self.client.import(&import).await?, &mut self.outcome.totals);
        totals.stored += counts.stored;
        totals.skipped += counts.skipped;
        totals.forgotten += counts.forgotten;
        Ok(())
    }

    async fn import(&mut self, transcript: &Transcript) -> Result<()> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for line in transcript.read()? {
            let (session, folder, remote, mut turn) = match line? {
                Line::Turn { session, folder, remote, turn } => (session, folder, remote, turn),
                Line::Skipped(why) => {
                    *self.outcome.left_out.entry(why).or_default() += 1;
                    continue;
                }
            };
            let Some(collection) = self.collection(folder.clone(), remote).await? else {
                *self.outcome.left_out.entry("turns of projects whose capture is off").or_default() += 1;
                continue;
            };
            let Some(repeat) = self.repeats.count(&session, &turn) else {
                self.outcome.totals.skipped += 1;
                continue;
            };
            self.outcome.secrets += if self.rules.redacts_secrets { turn.redact() } else { 0 };
            bytes += turn.text.len();
            let folder = folder.as_deref().unwrap_or(Path::new(""));
            batch.push(turn.memory(transcript.host, &session, &collection, folder, repeat)?);
            if batch.len() >= BATCH_TURNS || bytes >= BATCH_BYTES {
                bytes = 0;
                self.send(std::mem::take(&mut batch)).await?;
            }
        }
        self.send(batch).await
    }
}

/// Returns the errors of the files that could not be imported whole. The other files are imported all the same.
pub async fn import(
    client: &Client,
    mut transcripts: Vec<Transcript>,
    rules: &Rules,
    outcome: &mut Outcome,
) -> Result<Vec<anyhow::Error>> {
    // An original comes before its forks, so that the turns that they share stay in its session.
    let age = |path: &Path| path.metadata().and_then(|file| file.created().or(file.modified())).ok();
    transcripts.sort_by_cached_key(|it| (age(&it.path), it.path.clone()));
    let bar = output::progress("Importing", transcripts.len() as u64, "{pos} of {len} transcripts")?;
    let mut importer =
        Importer { client, rules, outcome, repeats: Repeats::default(), projects: HashMap::new() };
    let mut errors = Vec::new();
    for transcript in bar.wrap_iter(transcripts.iter()) {
        match importer.import(transcript).await.with_context(|| transcript.path.display().to_string()) {
            Err(error) if matches!(error.downcast_ref(), Some(memoryd_client::Error::Disconnected)) => {
                return Err(error);
            }
            imported => errors.extend(imported.err()),
        }
    }
    Ok(errors)
}
