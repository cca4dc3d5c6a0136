//! The MCP server's entry in Codex's `config.toml`.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use toml_edit::{Array, DocumentMut, Item, Table};

use super::edit::{Edit, Existing};
use super::program::Program;
use super::server;

pub const SERVERS: &str = "mcp_servers";

fn parse(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        anyhow!("it is not valid TOML: line {}: {}", before.matches('\n').count() + 1, error.message())
    })
}

/// Converts tables, strings, booleans and lists of strings, which are all that is ever looked at.
fn to_json(item: &Item) -> Value {
    match (item.as_table_like(), item.as_array(), item.as_bool()) {
        (Some(table), ..) => table.iter().map(|(name, item)| (name, to_json(item))).collect(),
        (_, Some(list), _) => list.iter().map(|value| value.as_str()).collect(),
        (.., Some(is_on)) => is_on.into(),
        _ => item.as_str().into(),
    }
}

pub fn read(text: &str) -> Result<Value> {
    Ok(to_json(parse(text)?.as_item()))
}

/// Restores what the parser does not keep: a byte-order mark, each line's ending, and the lack of a last one.
fn in_style_of(old: &str, document: &DocumentMut) -> String {
    let (new, body) = (document.to_string(), old.trim_start_matches('\u{feff}'));
    let (old_lines, new_lines): (Vec<_>, Vec<_>) =
        (body.split_inclusive('\n').collect(), new.lines().collect());
    let is_same =
        |(old, new): &(&&str, &&str)| old.ends_with('\n') && old.trim_end_matches(['\r', '\n']) == **new;
    let head = old_lines.iter().zip(&new_lines).take_while(is_same).count();
    let tail = old_lines[head..].iter().rev().zip(new_lines[head..].iter().rev()).take_while(is_same).count();
    let ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let changed: String =
        new_lines[head..new_lines.len() - tail].iter().flat_map(|line| [line, ending]).collect();
    let text = [
        &old[..old.len() - body.len()],
        &old_lines[..head].concat(),
        &changed,
        &old_lines[old_lines.len() - tail..].concat(),
    ]
    .concat();
    if body.is_empty() || body.ends_with('\n') { text } else { text.trim_end_matches(['\r', '\n']).into() }
}

pub fn add(text: &str, program: &Program, existing: &Existing) -> Result<Edit> {
    let mut document = parse(text)?;
    let Some((words, change)) =
        server::to_register(&to_json(document.as_item()), SERVERS, program, existing)?
    else {
        return Ok(Edit { text: text.into(), changes: Vec::new() });
    };
    let mut without_header = Table::new();
    without_header.set_implicit(true);
    let servers = document.entry(SERVERS).or_insert(without_header.into());
    let new_entry =
        if servers.is_inline_table() { toml_edit::InlineTable::new().into() } else { toml_edit::table() };
    let servers = servers.as_table_like_mut().with_context(|| format!("`{SERVERS}` is not a table"))?;
    let entry = servers.entry(server::NAME).or_insert(new_entry);
    entry["command"] = toml_edit::value(&words[0]);
    entry["args"] = toml_edit::value(Array::from_iter(&words[1..]));
    Ok(Edit { text: in_style_of(text, &document), changes: vec![change] })
}

pub fn remove(text: &str, existing: &Existing) -> Result<Edit> {
    let mut document = parse(text)?;
    if !server::is_removable(&to_json(document.as_item()), SERVERS, existing) {
        return Ok(Edit { text: text.into(), changes: Vec::new() });
    }
    document[SERVERS].as_table_like_mut().and_then(|servers| servers.remove(server::NAME));
    Ok(Edit { text: in_style_of(text, &document), changes: vec![server::REMOVED.into()] })
}
