//! The MCP server's entry in a host's list of servers.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::edit::Existing;
use super::json::Document;
use super::program::Program;
use crate::host::Host;

pub const NAME: &str = "memoryd";
pub const REMOVED: &str = "remove the MCP server";

pub fn pointer(list: &str) -> String {
    format!("/{list}/{NAME}")
}

/// Returns an entry's command if it runs memoryd's own tools, and not those of the knowledge graph.
fn command_of(entry: &Value) -> Option<Vec<String>> {
    let words: Vec<String> = [&entry["command"], &entry["args"]]
        .into_iter()
        .flat_map(crate::text::parts)
        .map(Into::into)
        .collect();
    (Program::binary_in(&words, "mcp").is_some() && !words.iter().any(|word| word == "--graph"))
        .then_some(words)
}

pub fn commands(servers: &Value) -> Vec<Vec<String>> {
    servers.as_object().into_iter().flat_map(|servers| servers.values()).filter_map(command_of).collect()
}

/// Returns the command to register, with a line for the user, unless the list needs no change. An entry that the
/// user wrote, under any name, stays as it is, and so do the arguments that they have added to ours.
pub fn to_register(
    settings: &Value,
    list: &str,
    program: &Program,
    existing: &Existing,
) -> Result<Option<(Vec<String>, String)>> {
    let entry = &settings[list][NAME];
    let old = command_of(entry);
    let is_ours = old.is_some() && !existing.contains(&pointer(list));
    if !is_ours && !commands(&settings[list]).is_empty() {
        return Ok(None);
    }
    ensure!(is_ours || entry.is_null(), "it has another MCP server with the name `{NAME}`");
    let added = old.iter().flatten().skip_while(|word| *word != "mcp").skip(1);
    let arguments: Vec<&str> = ["mcp"].into_iter().chain(added.map(String::as_str)).collect();
    let line =
        format!("{} the MCP server: {}", if is_ours { "update" } else { "add" }, program.line(&arguments)?);
    Ok(Some((program.words(&arguments), line)).filter(|(new, _)| Some(new) != old.as_ref()))
}

pub fn is_removable(settings: &Value, list: &str, existing: &Existing) -> bool {
    command_of(&settings[list][NAME]).is_some() && !existing.contains(&pointer(list))
}

pub fn add(
    host: Host,
    document: &mut Document,
    list: &str,
    program: &Program,
    existing: &Existing,
) -> Result<Option<String>> {
    let Some((words, change)) = to_register(&document.value, list, program, existing)? else {
        return Ok(None);
    };
    let entry = match host {
        Host::Opencode => json!({"type": "local", "command": words}),
        Host::ClaudeCode | Host::Vscode => json!({"type": "stdio", "command": words[0], "args": words[1..]}),
        _ => json!({"command": words[0], "args": words[1..]}),
    };
    for (name, value) in entry.as_object().into_iter().flatten() {
        document.set(&format!("{}/{name}", pointer(list)), value)?;
    }
    Ok(Some(change))
}

pub fn remove(document: &mut Document, list: &str, existing: &Existing) -> Result<Option<String>> {
    if !is_removable(&document.value, list, existing) {
        return Ok(None);
    }
    document.remove(&pointer(list))?;
    if !existing.contains(&format!("/{list}")) {
        document.remove_if_empty(&format!("/{list}"))?;
    }
    Ok(Some(REMOVED.into()))
}
