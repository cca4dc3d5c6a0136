//! What people and scripts see. Stored text is never let through as a terminal's commands.

use std::fmt::Write as _;
use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memoryd_formats::jsonl;
use memoryd_protocol::{DEFAULT_COLLECTION, Memory, Tier};
use serde::Serialize;
use serde_json::Value;

use crate::time;

const SUMMARY_CHARACTERS: usize = 400;

/// Control characters, and those that reorder or break the text around them.
fn is_harmful(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with harmful characters spelt out as `\n` or `\u{1b}`.
pub fn harmless(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_harmful(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// JSON itself escapes only the first 32 control characters.
pub fn json_text(value: &impl Serialize) -> Result<String> {
    let mut text = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if is_harmful(c) { write!(text, "\\u{:04x}", u32::from(c))? } else { text.push(c) }
    }
    Ok(text)
}

pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// A line on standard error, where it stays out of a script's way.
pub fn note(text: &str) {
    drop(writeln!(io::stderr(), "memoryd: {}", harmless(text)));
}

pub fn memories(count: u64) -> String {
    format!("{count} {}", if count == 1 { "memory" } else { "memories" })
}

pub fn users(count: u64) -> String {
    format!("{count} {}", if count == 1 { "user" } else { "users" })
}

/// Drawn only on a terminal. `counter` is an indicatif template.
pub fn progress(task: &'static str, total: u64, counter: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{msg:9}} {{wide_bar}} {counter}, {{eta}} left"))?;
    Ok(ProgressBar::new(total).with_style(style).with_message(task).with_finish(ProgressFinish::AndClear))
}

/// Names and values in two columns. A value's lines stay in its own column.
pub fn table<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    for (name, value) in rows {
        table.add_row([harmless(name), value.lines().map(harmless).collect::<Vec<_>>().join("\n")]);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A memory, or any other struct, field by field.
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

/// Who said what, in one harmless line.
pub fn gist(memory: &Memory) -> Result<String> {
    let content = &memory.content;
    let mut said = match (content.searchable_text(), &content.value) {
        (Some(text), _) => text.split_whitespace().take(SUMMARY_CHARACTERS).collect::<Vec<_>>().join(" "),
        (None, Some(value)) => serde_json::to_string(value)?,
        (None, None) => "(no text)".into(),
    };
    if let Some((end, _)) = said.char_indices().nth(SUMMARY_CHARACTERS) {
        said.replace_range(end.., "…");
    }
    let author = content.author.as_ref().map(|author| format!("{author}: ")).unwrap_or_default();
    Ok(harmless(&(author + &said)))
}

/// Two lines: what it says, after `lead`, and where it is.
pub fn summary(lead: &str, memory: &Memory) -> Result<String> {
    let place = [
        Some(time::local(memory.observed_at, "%Y-%m-%d %H:%M")),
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
        memory.novelty.map(|novelty| novelty.to_string()),
        memory.superseded.map(|_| "superseded".into()),
        Some(memory.id.to_string()),
    ];
    let place = place.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    Ok(format!("{lead}{}\n{:indent$}{}", gist(memory)?, "", harmless(&place), indent = lead.len().max(2)))
}

/// Quotes a path for a command that the reader may paste.
pub fn shell_quoted(path: &std::path::Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
