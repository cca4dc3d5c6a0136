//! Formats memories for a model to read.
//!
//! A memory's first line starts with its id, and its other lines start with `  | `, so that no stored text
//! can pose as another memory.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use memoryd_client::protocol::{DEFAULT_COLLECTION, Hit, Id, Memory, Millis, Note, Tier};

/// The limit on the memories' content in one reply.
const REPLY_BYTES: usize = 8000;
const NAME_BYTES: usize = 40;

fn breaks_line(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{1c}'..='\u{1e}' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn date(time: Millis) -> String {
    let local = Timestamp::from_millisecond(time).map(|time| time.to_zoned_datetime(TimeZone::system()));
    local.map(|time| time.date().to_string()).unwrap_or_default()
}

pub fn scope(memory: &Memory) -> &'static str {
    if &*memory.collection == DEFAULT_COLLECTION { "global" } else { "project" }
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

    fn body(&self) -> String {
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

    fn notes(&self) -> String {
        let memory = self.memory;
        let content = &memory.content;
        let author = content
            .author
            .as_deref()
            .map(|it| it[..it.floor_char_boundary(NAME_BYTES)].replace(breaks_line, " "));
        let notes = [
            Some(date(memory.stated_at())),
            Some(scope(memory).into()),
            author.map(|author| format!("by {author}")),
            (content.pinned == Some(true)).then(|| "pinned".into()),
            content.due_at.map(|due_at| format!("due {}", date(due_at))),
            (memory.superseded == Some(true)).then(|| "since replaced".into()),
            self.later_than.map(|other| format!("later than {other}")),
            self.score.map(|score| format!("score {score:.2}")),
        ];
        notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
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
pub fn lines<'a>(entries: impl IntoIterator<Item = impl Into<Entry<'a>>>) -> Vec<String> {
    let entries: Vec<Entry<'a>> = entries.into_iter().map(Into::into).collect();
    let bodies: Vec<String> = entries.iter().map(Entry::body).collect();
    let share = share_of_reply(&bodies);
    let line = |(entry, body): (&Entry<'a>, &String)| {
        let (shown, rest) = body.split_at(body.floor_char_boundary(share));
        let cut = if rest.is_empty() {
            String::new()
        } else {
            format!(" [… {} more characters]", rest.chars().count())
        };
        format!("[{}] ({}) {shown}{cut}", entry.memory.id, entry.notes())
    };
    entries.iter().zip(&bodies).map(line).collect()
}
