//! `import`: one pass checks the whole file, and a second stores it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use memoryd_client::{Client, Error};
use memoryd_formats::{Format, ImportItem, ImportedMemory, Options, Position};
use memoryd_protocol::{
    self as protocol, Code, Content, Digest, Fields, Id, Import, Imported, Incoming, Info, Name, Place, Tier,
};
use serde::Serialize;

use super::context::Context;
use crate::{cli, output};

/// A batch is sent once it has this many memories, or `BATCH_BYTES` bytes.
const BATCH_MEMORIES: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;

/// Opens the input. A pipe can be read only once, so it is first copied to an unnamed temporary file.
fn open_for_two_passes(path: &Path) -> io::Result<File> {
    let mut pipe: Box<dyn Read> = match (path != "-").then(|| File::open(path)).transpose()? {
        Some(file) if file.metadata()?.is_file() => return Ok(file),
        Some(other) => Box::new(other),
        None => Box::new(io::stdin()),
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut copy).map(|_| copy)
}

struct Source {
    file: File,
    format: Format,
    options: Options,
}

impl Source {
    fn pass(&self, task: &'static str) -> Result<impl Iterator<Item = Result<ImportItem>>> {
        (&self.file).rewind()?;
        let bar = output::progress(task, self.file.metadata()?.len(), "{bytes} of {total_bytes}")?;
        memoryd_formats::read(self.format, bar.wrap_read(&self.file), &self.options)
    }

    /// Returns the file's memories, numbered from 0.
    fn entries(&self, task: &'static str) -> Result<impl Iterator<Item = Result<(u64, ImportedMemory)>>> {
        let entries = self.pass(task)?.filter_map(|found| match found {
            Ok(ImportItem::Skipped(_)) => None,
            Ok(ImportItem::Memory(entry)) => Some(Ok(*entry)),
            Err(error) => Some(Err(error)),
        });
        Ok((0..).zip(entries).map(|(number, entry)| Ok((number, entry?))))
    }
}

fn key_of(entry: &ImportedMemory) -> Option<Digest> {
    entry.memory.fields.place.full_key().map(|key| Digest::of(&(&entry.user, key.digest())))
}

fn is_new_discovery(memory: &Incoming) -> bool {
    memory.id.is_none() && memory.fields.place.tier() == Tier::Discovery
}

/// What the first pass learns.
#[derive(Default)]
struct FileSummary {
    /// The last entry with each key. Only that one is stored, so that a second import has nothing to redo.
    last_entries: HashMap<Digest, u64>,
    /// For each collection, the first entry with a vector, cut down to that vector.
    first_vectors: HashMap<(Tier, Name), ImportedMemory>,
    /// Whether some entries must pass the user's rules for discoveries.
    has_discoveries: bool,
    /// The users that the file names.
    users: BTreeSet<Name>,
    /// The counts of entries that are not memories, by the reason for skipping them.
    left_out: BTreeMap<&'static str, u64>,
}

impl FileSummary {
    fn read(source: &Source) -> Result<Self> {
        let (mut summary, mut number) = (Self::default(), 0);
        for found in source.pass("Checking")? {
            let entry = match found? {
                ImportItem::Memory(entry) => *entry,
                ImportItem::Skipped(why) => {
                    *summary.left_out.entry(why).or_default() += 1;
                    continue;
                }
            };
            summary.last_entries.extend(key_of(&entry).map(|key| (key, number)));
            summary.has_discoveries |= is_new_discovery(&entry.memory);
            summary.users.extend(entry.user.map(|user| user.as_str().into()));
            if entry.memory.fields.content.vector.is_some() {
                summary.check_vector(entry.position, entry.memory.fields).context(entry.position)?;
            }
            number += 1;
        }
        Ok(summary)
    }

    fn check_vector(
        &mut self,
        position: Position,
        Fields { place, content, .. }: Fields,
    ) -> protocol::Result<()> {
        let dimensions =
            |content: &Content| content.vector.as_ref().map_or(0, |vector| vector.components().len());
        let ImportedMemory { position: first_place, memory: first, .. } =
            self.first_vectors.entry((place.tier(), place.collection())).or_insert_with(|| {
                let content = Content {
                    vector: content.vector.clone(),
                    model: content.model.clone(),
                    ..Content::default()
                };
                let fields = Fields { place: Place { key: None, ..place }, content, ..Fields::default() };
                // An id marks the entry as exported, so the rules for discoveries do not apply to it.
                let memory = Incoming { id: Some(Id::default()), fields, ..Incoming::default() };
                ImportedMemory { position, user: None, memory }
            });
        let (first, rule) = (&first.fields.content, "and a collection holds one model and size");
        if first.model != content.model {
            let problem = format!("`model` differs from that of {first_place}, {rule}");
            return Err(protocol::Error::new(Code::EmbeddingSpaceMismatch, problem));
        }
        let (expected, found) = (dimensions(first), dimensions(&content));
        if expected != found {
            let problem =
                format!("`vector` has {found} dimensions where {first_place} has {expected}, {rule}");
            return Err(protocol::Error::new(Code::DimensionMismatch, problem));
        }
        Ok(())
    }
}

/// Sends one batch, whose entries must all belong to one user.
async fn send(client: &Client, entries: Vec<ImportedMemory>, dry_run: bool, more: bool) -> Result<Imported> {
    let client =
        entries.first().and_then(|it| it.user.clone()).map_or(client.clone(), |user| client.for_user(user));
    let (positions, memories): (Vec<_>, _) = entries.into_iter().map(|it| (it.position, it.memory)).unzip();
    client
        .import(&Import { memories, dry_run: Some(dry_run), more: Some(more), ..Import::default() })
        .await
        .map_err(|error| {
            let index = if let Error::Refused(refusal) = &error { refusal.index } else { None };
            match index.and_then(|index| positions.get(index as usize)) {
                Some(&position) => anyhow!(error).context(position),
                None => error.into(),
            }
        })
}

/// Checks what only the daemon knows: the discovery rules, the collections' vectors, and the token's users.
async fn check(client: &Client, source: &Source, summary: &mut FileSummary) -> Result<()> {
    for (_, first) in summary.first_vectors.drain() {
        send(client, vec![first], true, true).await?;
    }
    for user in &summary.users {
        send(&client.for_user(user.parse()?), Vec::new(), true, true).await?;
    }
    if summary.has_discoveries {
        for entry in source.entries("Checking")? {
            let (_, entry) = entry?;
            if is_new_discovery(&entry.memory) {
                send(client, vec![entry], true, true).await?;
            }
        }
    }
    Ok(())
}

async fn store(client: &Client, source: &Source, summary: &FileSummary, totals: &mut Imported) -> Result<()> {
    let (mut entries, mut repeats) = (source.entries("Storing")?.peekable(), HashMap::<Digest, u64>::new());
    // One request can write for one user, to one backend.
    let backends: HashMap<_, _> =
        client.info(&Info {}).await?.tiers.into_iter().map(|it| (it.tier, it.backend)).collect();
    let target_of = |entry: Option<&Result<(u64, ImportedMemory)>>| {
        let (_, entry) = entry?.as_ref().ok()?;
        Some((entry.user.clone(), backends.get(&entry.memory.fields.place.tier())))
    };
    while entries.peek().is_some() {
        let (mut batch, mut bytes, target) = (Vec::new(), 0, target_of(entries.peek()));
        while batch.len() < BATCH_MEMORIES && bytes < BATCH_BYTES && target_of(entries.peek()) == target {
            let Some((number, mut entry)) = entries.next().transpose()? else { break };
            match key_of(&entry) {
                Some(key) if summary.last_entries.get(&key) != Some(&number) => {
                    totals.skipped += 1;
                    continue;
                }
                // Identical entries are numbered. "Yes" said twice is then two turns, and a second import still
                // skips both.
                None if entry.memory.id.is_none() => {
                    let digest = Digest::of(&(&entry.user, &entry.memory));
                    let earlier = repeats.entry(digest).and_modify(|count| *count += 1).or_default();
                    entry.memory.repeat = Some(*earlier).filter(|&earlier| earlier > 0);
                }
                _ => {}
            }
            bytes += entry.memory.fields.content.size();
            batch.push(entry);
        }
        let counts = send(client, batch, false, entries.peek().is_some()).await?;
        totals.stored += counts.stored;
        totals.skipped += counts.skipped;
        totals.expired += counts.expired;
    }
    Ok(())
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    totals: Imported,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    left_out: BTreeMap<&'static str, u64>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    users: BTreeSet<Name>,
}

impl Report {
    fn describe(&self) -> Result<String> {
        let Imported { stored, skipped, expired, .. } = self.totals;
        let reasons = [("already stored or repeated", skipped), ("expired", expired)];
        let reasons = reasons.into_iter().chain(self.left_out.clone()).filter(|(_, count)| *count > 0);
        let skips: String = reasons.map(|(why, count)| format!("; skipped {count} {why}")).collect();
        let users = match self.users.first() {
            None => String::new(),
            Some(user) if self.users.len() == 1 => {
                format!("\nThe file names a user: give --user {user:?} to see theirs")
            }
            Some(_) => format!("\nThe file names {} users: `memoryd user list` shows them", self.users.len()),
        };
        Ok(format!("Imported {}{skips}{users}", output::memories(stored)))
    }
}

pub async fn run(context: &Context, flags: cli::Import) -> Result<()> {
    let path = &flags.file;
    let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
    let mut file = open_for_two_passes(path).with_context(|| format!("cannot read {name}"))?;
    let refused = || format!("nothing was imported from {name}");
    file.rewind()?;
    let format = flags.format.map_or_else(|| Format::of(path, &file), Ok).with_context(refused)?;
    let options = Options {
        collection: flags.collection.map(Into::into),
        session: flags.session.map(Into::into),
        date_order: flags.date_order,
        title: path
            .file_stem()
            .filter(|_| path != "-")
            .map_or("imported".into(), |it| it.display().to_string()),
    };
    let source = Source { file, format, options };
    let mut summary = FileSummary::read(&source).with_context(refused)?;
    let client = context.client().await?;
    check(&client, &source, &mut summary).await.with_context(refused)?;

    let mut totals = Imported::default();
    let stored = store(&client, &source, &summary, &mut totals).await;
    stored.with_context(|| {
        format!("the import stopped after {}, and is safe to run again", output::memories(totals.stored))
    })?;
    context.show(&Report { totals, left_out: summary.left_out, users: summary.users }, Report::describe)
}

pub async fn import_transcripts(context: &Context, folders: &[std::path::PathBuf]) -> Result<String> {
    let mut found = Vec::new();
    for entry in
        folders.iter().flat_map(|folder| ignore::WalkBuilder::new(folder).standard_filters(false).build())
    {
        let entry = entry?;
        if entry.path().is_file() {
            found.extend(memoryd_hosts::Transcript::recognise(entry.path())?);
        }
    }
    let redacts_secrets = context.settings.agents.redacts_secrets;
    let rules = super::transcripts::Rules { collection: None, redacts_secrets, revives: false };
    let mut outcome = super::transcripts::Outcome::default();
    for error in super::transcripts::import(&context.client().await?, found, &rules, &mut outcome).await? {
        output::note(&format!("{error:#}"));
    }
    Report { totals: outcome.totals, left_out: outcome.left_out, users: BTreeSet::new() }.describe()
}
