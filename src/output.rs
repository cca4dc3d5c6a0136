//! Formats output for people and scripts. Stored text is escaped, so it cannot control the terminal.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use comfy_table::{ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memoryd_formats::jsonl;
use memoryd_protocol::Damage;
use memoryd_protocol::{DEFAULT_COLLECTION, Hit, Memory, Tier};
use serde::Serialize;
use serde_json::Value;

use crate::time;

const SUMMARY_CHARACTERS: usize = 400;
const WHOLE_HIT_BYTES: usize = 600;

/// Whether `c` is a control character, or one that reorders or breaks the text around it.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns `text` as one line, with control characters written as `\n` or `\u{1b}`.
pub fn escape_controls(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// Serialises `value` and escapes all control characters, since JSON itself escapes only the first 32.
pub fn json_text(value: &impl Serialize) -> Result<String> {
    let mut text = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if needs_escape(c) { write!(text, "\\u{:04x}", u32::from(c))? } else { text.push(c) }
    }
    Ok(text)
}

pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Prints a line on standard error, so that it does not mix with the output that scripts read.
pub fn note(text: &str) {
    drop(writeln!(io::stderr(), "memoryd: {}", escape_controls(text)));
}

/// Whether a person is there to answer a question.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn damage(Damage { user, id, problem, .. }: &Damage) -> String {
    let user = user.as_ref().map(|user| format!("user {}", user.as_str()));
    let memory = id.map(|id| format!("memory {id}")).filter(|memory| !problem.starts_with(memory));
    escape_controls(&user.into_iter().chain(memory).chain([problem.clone()]).collect::<Vec<_>>().join(": "))
}

pub fn memories(count: u64) -> String {
    format!("{count} {}", if count == 1 { "memory" } else { "memories" })
}

pub fn users(count: u64) -> String {
    format!("{count} {}", if count == 1 { "user" } else { "users" })
}

/// Creates a progress bar, which is drawn only on a terminal. `counter` is an indicatif template.
pub fn progress(task: &'static str, total: u64, counter: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{msg:9}} {{wide_bar}} {counter}, {{eta}} left"))?;
    Ok(ProgressBar::new(total).with_style(style).with_message(task).with_finish(ProgressFinish::AndClear))
}

/// Formats names and values in two columns. A value of several lines stays in its column.
pub fn table<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    for (name, value) in rows {
        table.add_row([
            escape_controls(name),
            value.lines().map(escape_controls).collect::<Vec<_>>().join("\n"),
        ]);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Formats a memory, or any other struct, as a table of its fields.
pub fn fields(of: &impl Serialize) -> Result<String> {
    let fields = serde_json::to_value(of)?;
    let show = |name: &str, value: &Value| match (value, value.as_i64()) {
        (_, Some(ms)) if jsonl::TIME_FIELDS.contains(&name) => time::local(ms, "%Y-%m-%dT%H:%M:%S%:z"),
        (Value::String(text), _) if name != "value" => text.clone(),
        (Value::Null, _) if name != "value" => "none".into(),
        _ => value.to_string(),
    };
    Ok(table(
        fields.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), show(name, value))),
    ))
}

/// Formats a memory's author and text as one escaped line. An excerpt takes the place of the text.
fn content_line(memory: &Memory, excerpt: Option<&str>) -> Result<String> {
    let content = &memory.content;
    let words = |text: &str| text.split_whitespace().take(SUMMARY_CHARACTERS).collect::<Vec<_>>().join(" ");
    let mut said = match (excerpt.or(content.searchable_text()), &content.value) {
        (Some(text), _) => words(text),
        (None, Some(value)) => serde_json::to_string(value)?,
        (None, None) => "(no text)".into(),
    };
    if let Some((end, _)) = said.char_indices().nth(SUMMARY_CHARACTERS).filter(|_| excerpt.is_none()) {
        said.replace_range(end.., "…");
    }
    if memory.tier == Tier::Discovery && content.searchable_text().is_some() {
        said.extend(Some(content.short_fields()).filter(|it| !it.is_empty()).map(|it| format!(" ({it})")));
    }
    let author = content.author.as_ref().map(|author| format!("{author}: ")).unwrap_or_default();
    Ok(escape_controls(&(author + &said)))
}

pub fn one_line(memory: &Memory) -> Result<String> {
    content_line(memory, None)
}

/// Formats a memory as two lines: `lead` and the text, and then its time, place and id.
pub fn summary(lead: &str, memory: &Memory) -> Result<String> {
    Ok(two_lines(lead, &one_line(memory)?, memory))
}

/// Formats a hit like a summary, with its score and the passages that matched.
pub fn hit(hit: &Hit) -> Result<String> {
    let Hit { memory, score, excerpt, later_than, .. } = hit;
    // A text that is too short to have an excerpt may have matched anywhere, so it is shown whole.
    let whole = memory.content.searchable_text().filter(|text| text.len() <= WHOLE_HIT_BYTES);
    let said = content_line(memory, excerpt.as_deref().or(whole))?;
    let later = later_than.map(|other| format!(" · later than {other}")).unwrap_or_default();
    Ok(two_lines(&format!("{score:.2}  "), &said, memory) + &later)
}

fn two_lines(lead: &str, said: &str, memory: &Memory) -> String {
    let place = [
        Some(time::local(memory.stated_at(), "%Y-%m-%d %H:%M")),
        memory.edited_at.map(|_| "edited".into()),
        Some(
            memory
                .session
                .as_deref()
                .filter(|_| memory.tier == Tier::Session)
                .unwrap_or(memory.tier.as_str())
                .into(),
        ),
        Some(memory.collection.to_string()).filter(|collection| collection != DEFAULT_COLLECTION),
        memory.key.as_ref().map(|key| format!("key {key}")),
        memory.citation(),
        memory.novelty.map(|novelty| novelty.to_string()),
        memory.superseded.map(|_| "superseded".into()),
        Some(memory.id.to_string()),
    ];
    let place = place.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    format!("{lead}{said}\n{:indent$}{}", "", escape_controls(&place), indent = lead.len().max(2))
}

/// Quotes a path for a command that the reader may paste.
pub fn shell_quoted(path: &std::path::Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
