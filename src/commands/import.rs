//! `import`: one pass checks the whole file, and a second stores it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use memoryd_client::{Client, Error};
use memoryd_protocol::{
    self as protocol, Code, Content, Digest, Fields, Id, Import, Imported, Incoming, Info, Name, Place, Tier,
};

use super::Context;
use crate::{jsonl, output};

/// One request takes memories until it has this many, or this many bytes.
const STEP_MEMORIES: usize = 1000;
const STEP_BYTES: usize = 4 << 20;

/// A pipe can be read only once, so it goes to a file with no name first.
fn open_for_two_passes(path: &Path) -> io::Result<File> {
    let mut pipe: Box<dyn Read> = match (path != "-").then(|| File::open(path)).transpose()? {
        Some(file) if file.metadata()?.is_file() => return Ok(file),
        Some(other) => Box::new(other),
        None => Box::new(io::stdin()),
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut copy).map(|_| copy)
}

fn pass(task: &'static str, mut file: &File) -> Result<impl Iterator<Item = Result<(u64, Incoming)>>> {
    file.rewind()?;
    let bar = output::progress(task, file.metadata()?.len(), "{bytes} of {total_bytes}")?;
    Ok(jsonl::read(bar.wrap_read(file)))
}

fn key_of(memory: &Incoming) -> Option<Digest> {
    memory.fields.place.full_key().map(|key| key.digest())
}

fn is_new_discovery(memory: &Incoming) -> bool {
    memory.id.is_none() && memory.fields.place.tier() == Tier::Discovery
}

/// What the first pass learns.
#[derive(Default)]
struct Survey {
    /// The last line with each key. Only that one is stored, so that a second import has nothing to redo.
    last_lines: HashMap<Digest, u64>,
    /// For each collection, the first line with a vector, cut down to that vector.
    first_vectors: HashMap<(Tier, Name), (u64, Incoming)>,
    /// Whether some lines must pass the user's rules for discoveries.
    has_discoveries: bool,
}

impl Survey {
    fn take(file: &File) -> Result<Self> {
        let mut survey = Self::default();
        for line in pass("Checking", file)? {
            let (number, memory) = line?;
            survey.last_lines.extend(key_of(&memory).map(|key| (key, number)));
            survey.has_discoveries |= is_new_discovery(&memory);
            if memory.fields.content.vector.is_some() {
                survey.check_vector(number, memory.fields).with_context(|| format!("line {number}"))?;
            }
        }
        Ok(survey)
    }

    fn check_vector(&mut self, number: u64, Fields { place, content, .. }: Fields) -> protocol::Result<()> {
        let dimensions =
            |content: &Content| content.vector.as_ref().map_or(0, |vector| vector.components().len());
        let (first_line, first) =
            self.first_vectors.entry((place.tier(), place.collection())).or_insert_with(|| {
                let content = Content {
                    vector: content.vector.clone(),
                    model: content.model.clone(),
                    ..Content::default()
                };
                let fields = Fields { place: Place { key: None, ..place }, content, ..Fields::default() };
                // With an id it passes for an export, to which the rules for discoveries do not apply.
                (number, Incoming { id: Some(Id::default()), fields, ..Incoming::default() })
            });
        let (first, rule) = (&first.fields.content, "and a collection holds one model and size");
        if first.model != content.model {
            let problem = format!("`model` differs from that of line {first_line}, {rule}");
            return Err(protocol::Error::new(Code::EmbeddingSpaceMismatch, problem));
        }
        let (expected, found) = (dimensions(first), dimensions(&content));
        if expected != found {
            let problem =
                format!("`vector` has {found} dimensions where line {first_line} has {expected}, {rule}");
            return Err(protocol::Error::new(Code::DimensionMismatch, problem));
        }
        Ok(())
    }
}

async fn send(client: &Client, lines: Vec<(u64, Incoming)>, dry_run: bool, more: bool) -> Result<Imported> {
    let (numbers, memories): (Vec<u64>, Vec<Incoming>) = lines.into_iter().unzip();
    client
        .import(&Import { memories, dry_run: Some(dry_run), more: Some(more), request_key: None })
        .await
        .map_err(|error| {
            let index = if let Error::Refused(refusal) = &error { refusal.index } else { None };
            match index.and_then(|index| numbers.get(index as usize)) {
                Some(number) => anyhow!(error).context(format!("line {number}")),
                None => error.into(),
            }
        })
}

async fn check_discoveries(client: &Client, file: &File) -> Result<()> {
    for line in pass("Checking", file)? {
        let line = line?;
        if is_new_discovery(&line.1) {
            send(client, vec![line], true, true).await?;
        }
    }
    Ok(())
}

async fn store(
    client: &Client,
    file: &File,
    last_lines: &HashMap<Digest, u64>,
    totals: &mut Imported,
) -> Result<()> {
    let (mut lines, mut repeats) = (pass("Storing", file)?.peekable(), HashMap::<Digest, u64>::new());
    // One request can write to one backend only.
    let backends: HashMap<_, _> =
        client.info(&Info {}).await?.tiers.into_iter().map(|it| (it.tier, it.backend)).collect();
    let backend_of =
        |line: Option<&Result<(u64, Incoming)>>| backends.get(&line?.as_ref().ok()?.1.fields.place.tier());
    while lines.peek().is_some() {
        let (mut step, mut bytes, backend) = (Vec::new(), 0, backend_of(lines.peek()));
        while step.len() < STEP_MEMORIES && bytes < STEP_BYTES && backend_of(lines.peek()) == backend {
            let Some((number, mut memory)) = lines.next().transpose()? else { break };
            match key_of(&memory) {
                Some(key) if last_lines.get(&key) != Some(&number) => {
                    totals.skipped += 1;
                    continue;
                }
                // "Yes" said twice is two turns, on the first import and on no later one.
                None if memory.id.is_none() => {
                    let earlier =
                        repeats.entry(Digest::of(&memory)).and_modify(|count| *count += 1).or_default();
                    memory.repeat = Some(*earlier).filter(|&earlier| earlier > 0);
                }
                _ => {}
            }
            bytes += memory.fields.content.size();
            step.push((number, memory));
        }
        let counts = send(client, step, false, lines.peek().is_some()).await?;
        totals.stored += counts.stored;
        totals.skipped += counts.skipped;
        totals.expired += counts.expired;
    }
    Ok(())
}

impl Context {
    pub(super) async fn import(&self, path: &Path) -> Result<()> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let file = open_for_two_passes(path).with_context(|| format!("cannot read {name}"))?;
        let refused = || format!("nothing was imported from {name}");
        let Survey { last_lines, first_vectors, has_discoveries } =
            Survey::take(&file).with_context(refused)?;
        let client = self.client().await?;
        for first in first_vectors.into_values() {
            send(&client, vec![first], true, true).await.with_context(refused)?;
        }
        if has_discoveries {
            check_discoveries(&client, &file).await.with_context(refused)?;
        }

        let mut totals = Imported::default();
        let stored = store(&client, &file, &last_lines, &mut totals).await;
        stored.with_context(|| {
            format!("the import stopped after {}, and is safe to run again", output::memories(totals.stored))
        })?;
        self.show(&totals, |totals| {
            let left_out = [(totals.skipped, "already stored or repeated"), (totals.expired, "expired")];
            let left_out = left_out
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, why)| format!("; skipped {count} {why}"));
            Ok(format!("Imported {}{}", output::memories(totals.stored), left_out.collect::<String>()))
        })
    }
}
