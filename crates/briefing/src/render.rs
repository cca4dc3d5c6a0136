//! Formats memories for a model to read.
//!
//! A memory's first line starts with its id, and its other lines start with `  | `, so that no stored text
//! can pose as another memory.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use memoryd_client::protocol::{Hit, Id, Memory, Millis, Note, Tier};
use memoryd_projects::Collections;
use serde::Deserialize;

/// The limit on the memories' content in one reply.
const REPLY_BYTES: usize = 8000;
const NAME_BYTES: usize = 60;
const PATH_BYTES: usize = 120;
const FILES_SHOWN: usize = 5;

fn breaks_line(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{1c}'..='\u{1e}' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn local(time: Millis, format: &str) -> String {
    let local = Timestamp::from_millisecond(time).map(|time| time.to_zoned_datetime(TimeZone::system()));
    local.map(|time| time.strftime(format).to_string()).unwrap_or_default()
}

fn date(time: Millis) -> String {
    local(time, "%Y-%m-%d")
}

pub fn local_time(time: Millis) -> String {
    local(time, "%Y-%m-%d %H:%M")
}

/// Returns the start of a name, on one line.
fn short(name: &str) -> String {
    name[..name.floor_char_boundary(NAME_BYTES)].replace(breaks_line, " ")
}

/// Returns the end of a path, on one line.
fn end_of(path: &str) -> String {
    let start = path.ceil_char_boundary(path.len().saturating_sub(PATH_BYTES));
    format!("{}{}", if start > 0 { "…" } else { "" }, path[start..].replace(breaks_line, " "))
}

/// Names the files that an agent edited in a turn.
fn edited_files(memory: &Memory) -> Option<String> {
    #[derive(Deserialize)]
    struct Edits {
        files: Vec<String>,
    }
    let Edits { files } = memory.content.meta.as_ref().filter(|_| memory.tier == Tier::Session)?.to().ok()?;
    let names: Vec<_> = files.iter().take(FILES_SHOWN).map(|file| end_of(file)).collect();
    let more =
        Some(files.len() - names.len()).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    Some(format!("edited {}{}", names.join(" "), more.unwrap_or_default()))
}

/// A memory, with what a search has found out about it.
pub struct Entry<'a> {
    memory: &'a Memory,
    score: Option<f64>,
    excerpt: Option<&'a str>,
    later_than: Option<Id>,
}

impl<'a> From<&'a Memory> for Entry<'a> {
    fn from(memory: &'a Memory) -> Self {
        Self { memory, score: None, excerpt: None, later_than: None }
    }
}

impl<'a> From<&'a Hit> for Entry<'a> {
    fn from(hit: &'a Hit) -> Self {
        let Hit { memory, score, excerpt, later_than, .. } = hit;
        Self { memory, score: Some(*score), excerpt: excerpt.as_deref(), later_than: *later_than }
    }
}

impl<'a> Entry<'a> {
    /// Returns a context's memory, with its note if it has one.
    pub fn noted(memory: &'a Memory, notes: &'a [Note]) -> Self {
        let note = notes.iter().find(|note| note.id == memory.id);
        let excerpt = note.and_then(|note| note.excerpt.as_deref());
        Self { memory, score: None, excerpt, later_than: note.and_then(|note| note.later_than) }
    }

    pub fn without_score(self) -> Self {
        Self { score: None, ..self }
    }

    pub(crate) fn id(&self) -> Id {
        self.memory.id
    }

    pub(crate) fn body(&self) -> String {
        let content = &self.memory.content;
        let details =
            Some(self.memory).filter(|it| it.tier == Tier::Discovery).map(|_| content.short_fields());
        let body = match (self.excerpt.or(content.searchable_text()), details) {
            (Some(text), Some(details)) if !details.is_empty() => format!("{} ({details})", text.trim()),
            (Some(text), _) => text.trim().into(),
            (None, _) => serde_json::to_string(&content.value).unwrap_or_default(),
        };
        body.replace("\r\n", "\n").replace(breaks_line, "\n  | ")
    }

    /// Returns what comes before the text: the id, the date, the place, and whatever else is known.
    pub(crate) fn label(&self, collections: &Collections) -> String {
        let memory = self.memory;
        let content = &memory.content;
        let host = memory.agent.as_deref().filter(|_| memory.tier == Tier::Session);
        let host = host.map(|host| format!(" in {}", short(host))).unwrap_or_default();
        let notes = [
            Some(date(memory.stated_at())),
            Some(short(&collections.describe(&memory.collection))),
            content.author.as_deref().map(|author| format!("by {}{host}", short(author))),
            edited_files(memory),
            memory.citation().map(|place| format!("from {}", end_of(&place))),
            (content.pinned == Some(true)).then(|| "pinned".into()),
            content.due_at.map(|due_at| format!("due {}", date(due_at))),
            (memory.superseded == Some(true)).then(|| "since replaced".into()),
            self.later_than.map(|other| format!("later than {other}")),
            self.score.map(|score| format!("score {score:.2}")),
        ];
        format!("[{}] ({})", memory.id, notes.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    /// Joins a label to at most `bytes` of its body.
    pub(crate) fn line(label: &str, body: &str, bytes: usize) -> String {
        match body.split_at(body.floor_char_boundary(bytes)) {
            (whole, "") => format!("{label} {whole}"),
            (shown, rest) => format!("{label} {shown} [… {} more characters]", rest.chars().count()),
        }
    }
}

/// Returns the most bytes that each text may take. The room that short texts leave goes to the long ones.
fn share_of_reply(bodies: &[String]) -> usize {
    let mut lengths: Vec<usize> = bodies.iter().map(String::len).collect();
    lengths.sort_unstable();
    let mut left = REPLY_BYTES;
    for (position, &length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - position);
        if length > share {
            return share;
        }
        left -= length;
    }
    REPLY_BYTES
}

/// Formats all the memories of one reply.
pub fn lines<'a>(
    collections: &Collections,
    entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
) -> Vec<String> {
    let entries: Vec<Entry<'a>> = entries.into_iter().map(Into::into).collect();
    let bodies: Vec<String> = entries.iter().map(Entry::body).collect();
    let share = share_of_reply(&bodies);
    let line = |(entry, body): (&Entry<'a>, &String)| Entry::line(&entry.label(collections), body, share);
    entries.iter().zip(&bodies).map(line).collect()
}
