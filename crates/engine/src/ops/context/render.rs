//! Writes a context as text.
//!
//! A heading's line starts with `## ` and a memory's with `- `. Every further line of a memory starts with `
//! | `, so no stored text can begin a heading or a memory.

use std::io::Write;

use memoryd_protocol::{Memory, Message, Millis, Origin, Role, Section};

/// No more of a memory than this is shown. The tokenizer's pattern is safe on runs of this length.
pub const SHOWN_BYTES: usize = 256 << 10;

pub fn heading(section: Section) -> &'static str {
    match section {
        Section::Working => "## Working memory\n",
        Section::User => "## About the user\n",
        Section::Discoveries => "## Discoveries\n",
        Section::LongTerm => "## Earlier conversation\n",
        Section::ShortTerm => "## Recent conversation\n",
    }
}

/// Returns the memory's text, or else its value, cut off just past [`SHOWN_BYTES`].
pub fn content_of(memory: &Memory) -> String {
    let most = SHOWN_BYTES + 4;
    match (memory.content.searchable_text(), &memory.content.value) {
        (Some(text), _) => text[..text.floor_char_boundary(most)].trim().to_owned(),
        (None, Some(value)) => match value.raw().as_str() {
            Some(text) => text[..text.floor_char_boundary(most)].to_owned(),
            None => {
                let mut json =
                    std::io::Cursor::new(vec![0; most.min(8 * value.size() + 32)].into_boxed_slice());
                // The write fails once the buffer is full, which leaves the start of the value in it.
                drop(serde_json::to_writer(json.by_ref(), value));
                String::from_utf8_lossy(&json.get_ref()[..json.position() as usize]).into_owned()
            }
        },
        (None, None) => String::new(),
    }
}

fn breaks_line(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{1c}'..='\u{1e}' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn date(time: Millis, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time).map(|time| time.strftime(format).to_string()).unwrap_or_default()
}

pub fn is_tool_result(memory: &Memory) -> bool {
    memory.content.origin == Some(Origin::Observation) && call_id(memory).is_some()
}

pub fn call_id(memory: &Memory) -> Option<&[u8]> {
    Some(memory.content.meta.as_ref()?.raw().get("call_id")?.bytes())
}

/// Returns the text that precedes a memory's content.
pub fn label(section: Section, memory: &Memory, is_later: bool) -> String {
    let content = &memory.content;
    let role = match (content.origin, call_id(memory).is_some()) {
        (Some(Origin::Observation), true) => Some("tool result"),
        (Some(Origin::Intention), true) => Some("tool call"),
        (Some(Origin::Observation), false) => Some("user"),
        (Some(Origin::Intention), false) => Some("assistant"),
        (None, _) => None,
    };
    let name = match (section, content.author.as_deref()) {
        (Section::Working | Section::User, _) => memory.key.as_deref().map(str::to_owned),
        (Section::Discoveries, _) => content.category.as_deref().map(str::to_owned),
        (_, Some(author)) => Some(
            role.filter(|role| role.starts_with("tool"))
                .map_or_else(|| author.into(), |role| format!("{author} ({role})")),
        ),
        (_, None) => role.map(str::to_owned),
    };
    let mut when = match section {
        Section::Working | Section::ShortTerm => String::new(),
        _ => format!("[{}{}] ", date(memory.stated_at(), "%Y-%m-%d"), if is_later { ", later" } else { "" }),
    };
    if let (Section::User, Some(due_at)) = (section, content.due_at) {
        when += &format!("[due {}] ", date(due_at, "%Y-%m-%d %H:%M UTC"));
    }
    format!("- {when}{}", name.map(|name| name.replace(breaks_line, " ") + ": ").unwrap_or_default())
}

/// Returns the first `bytes` of a longer content, with a mark for the rest.
pub fn start_of(content: &str, bytes: usize) -> String {
    match &content[..content.floor_char_boundary(bytes)] {
        "" => String::new(),
        start => format!("{start} […]"),
    }
}

/// A tool's turns keep their label and have no role of their own, so that any chat API takes them.
pub fn message(memory: &Memory, content: &str) -> Message {
    let author = memory.content.author.as_deref();
    let is_agents = memory.content.origin.map_or(author == Some("assistant"), |it| it == Origin::Intention);
    let role = if is_agents { Role::Assistant } else { Role::User };
    let is_told_by_role = call_id(memory).is_none() && author.is_none_or(|author| author == role.as_str());
    let label =
        if is_told_by_role { String::new() } else { label(Section::ShortTerm, memory, false).split_off(2) };
    Message { role, content: format!("{label}{content}") }
}

pub fn line(label: &str, content: &str, details: &str) -> String {
    let content = content.replace("\r\n", "\n").replace(breaks_line, "\n  | ");
    match details.replace(breaks_line, " ") {
        details if details.is_empty() => format!("{label}{content}\n"),
        details => format!("{label}{content} ({details})\n"),
    }
}
