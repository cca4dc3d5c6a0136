//! Checks and stores a file of records.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use memoryd_client::{Client, Error};
use memoryd_formats::{ImportItem, ImportedMemory, Position, UserSettings};
use memoryd_protocol::{Code, Digest, Import, Incoming, Name, Tier};

use super::batches::{Batches, Origin};
use super::record_file::RecordFile;
use super::report::{Report, refusal};
use super::settings;
use super::vectors::FirstVectors;

fn key_of(entry: &ImportedMemory) -> Option<Digest> {
    entry.memory.fields.place.full_key().map(|key| Digest::of(&(&entry.user, key.digest())))
}

fn is_new_discovery(memory: &Incoming) -> bool {
    memory.id.is_none() && memory.fields.place.tier() == Tier::Discovery
}

/// Returns the file's memories, numbered from 0, without the records that the first pass found to be bad.
fn entries(
    file: &RecordFile,
    task: &'static str,
) -> Result<impl Iterator<Item = Result<(u64, ImportedMemory)>>> {
    let entries = file.read(task)?.filter_map(|item| match item {
        Ok(ImportItem::Memory(entry)) => Some(Ok(*entry)),
        Err(error) if !error.is::<Position>() => Some(Err(error)),
        _ => None,
    });
    Ok((0..).zip(entries).map(|(number, entry)| Ok((number, entry?))))
}

async fn dry_run(client: &Client, memories: Vec<Incoming>) -> Result<(), Error> {
    client
        .import(&Import { memories, dry_run: Some(true), more: Some(true), ..Import::default() })
        .await
        .map(drop)
}

/// What the first pass learns. Entries are named by their numbers.
#[derive(Default)]
struct Summary {
    /// The last entry with each key. Only that one is stored, so that a second import has nothing to redo.
    last_entries: HashMap<Digest, u64>,
    /// The entries that could be read, and that the daemon would refuse.
    refused: HashSet<u64>,
    first_vectors: FirstVectors,
    /// Whether some entries must pass the user's rules for discoveries.
    has_discoveries: bool,
    users: BTreeSet<Name>,
    settings: Option<UserSettings>,
}

impl Summary {
    fn add(&mut self, number: u64, entry: &ImportedMemory) -> Result<()> {
        let checked = self.first_vectors.check(entry.position, &entry.memory.fields);
        checked.inspect_err(|_| _ = self.refused.insert(number)).context(entry.position)?;
        self.last_entries.extend(key_of(entry).map(|key| (key, number)));
        self.has_discoveries |= is_new_discovery(&entry.memory);
        self.users.extend(entry.user.as_ref().map(|user| user.as_str().into()));
        Ok(())
    }
}

pub struct CheckedFile {
    file: RecordFile,
    summary: Summary,
}

impl CheckedFile {
    pub fn read(file: RecordFile, report: &mut Report) -> Result<Self> {
        let (mut summary, mut number, name) = (Summary::default(), 0, &*file.name);
        for item in file.read("Checking").with_context(|| refusal(name))? {
            match item {
                Ok(ImportItem::Memory(entry)) => {
                    summary.add(number, &entry).or_else(|error| report.skip_bad(name, &error))?;
                    number += 1;
                }
                Ok(ImportItem::Settings(settings)) => summary.settings = Some(*settings),
                Ok(ImportItem::Skipped(why)) => report.leave_out(why, 1),
                Ok(ImportItem::Warning(warning)) => report.warn(name, &warning),
                Ok(ImportItem::Redacted(count)) => report.redacted += count,
                Err(error) if error.is::<Position>() => report.skip_bad(name, &error)?,
                Err(error) => return Err(error.context(refusal(name))),
            }
        }
        report.users.extend(summary.users.iter().cloned());
        Ok(Self { file, summary })
    }

    /// Checks what only the daemon knows: the collections' vectors, the token's users, and the discovery rules.
    pub async fn check_with_daemon(&mut self, client: &Client, report: &mut Report) -> Result<()> {
        let Self { file, summary } = self;
        let refused = || refusal(&file.name);
        for (position, sample) in summary.first_vectors.samples() {
            dry_run(client, vec![sample.clone()]).await.context(*position).with_context(refused)?;
        }
        for user in &summary.users {
            dry_run(&client.for_user(user.parse()?), Vec::new()).await.with_context(refused)?;
        }
        if !summary.has_discoveries {
            return Ok(());
        }
        for entry in entries(file, "Checking")? {
            let (number, ImportedMemory { position, memory, .. }) = entry?;
            if !is_new_discovery(&memory) || summary.refused.contains(&number) {
                continue;
            }
            match dry_run(client, vec![memory]).await {
                Err(Error::Refused(error)) if error.index.is_some() && error.code != Code::Unavailable => {
                    report.skip_bad(&file.name, &anyhow::Error::new(error).context(position))?;
                    summary.refused.insert(number);
                }
                checked => checked.context(position).with_context(refused)?,
            }
        }
        Ok(())
    }

    pub async fn store(self, client: &Client, batches: &mut Batches, report: &mut Report) -> Result<()> {
        let Self { file, summary } = self;
        if let Some(given) = summary.settings {
            settings::restore(client, given, &file.name, report).await.context("the settings")?;
        }
        for entry in entries(&file, "Storing")? {
            let (number, entry) = entry?;
            if summary.refused.contains(&number) {
                continue;
            }
            if key_of(&entry).is_some_and(|key| summary.last_entries.get(&key) != Some(&number)) {
                report.skipped += 1;
            } else {
                let origin = Origin { file: file.name.clone(), position: Some(entry.position) };
                batches.add(origin, entry.user, entry.memory, report).await?;
            }
        }
        Ok(())
    }
}
