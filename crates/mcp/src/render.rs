//! Formats memories for a model to read.
//!
//! A memory's first line starts with its id, and its other lines start with `  | `, so that no stored text
//! can
//! pose as another memory.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use memoryd_client::protocol::{DEFAULT_COLLECTION, Memory, Millis};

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

/// Formats one memory of a reply that has `count` memories.
pub fn line(memory: &Memory, score: Option<f64>, count: usize) -> String {
    let content = &memory.content;
    let whole = match (content.searchable_text(), &content.value) {
        (Some(text), _) => text.trim().replace("\r\n", "\n"),
        (None, value) => serde_json::to_string(value).unwrap_or_default(),
    };
    let whole = whole.replace(breaks_line, "\n  | ");
    let (shown, rest) = whole.split_at(whole.floor_char_boundary(REPLY_BYTES / count));
    let cut = if rest.is_empty() {
        String::new()
    } else {
        format!(" [… {} more characters]", rest.chars().count())
    };
    let author = content
        .author
        .as_deref()
        .map(|it| it[..it.floor_char_boundary(NAME_BYTES)].replace(breaks_line, " "));
    let notes = [
        Some(date(memory.observed_at)),
        Some(scope(memory).into()),
        author.map(|author| format!("by {author}")),
        (content.pinned == Some(true)).then(|| "pinned".into()),
        content.due_at.map(|due_at| format!("due {}", date(due_at))),
        score.map(|score| format!("score {score:.2}")),
    ];
    format!("[{}] ({}) {shown}{cut}", memory.id, notes.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
