//! memoryd's entries among a host's hooks.

use anyhow::Result;
use serde_json::{Value, json};

use super::edit::Existing;
use super::json::Document;
use super::program::Program;
use crate::edits::{CLAUDE_TOOLS, CODEX_TOOLS, GEMINI_TOOLS};
use crate::host::Host;

/// A hook gives up after one second by itself, so the host's own limit only has to be longer.
const TIMEOUT_SECONDS: u64 = 5;
const HOOKS: &str = "/hooks";
/// Cursor requires this beside its hooks.
const VERSION: &str = "/version";

/// Returns the events that memoryd handles, each with the tools that it is limited to.
fn events(host: Host) -> Vec<(&'static str, Option<&'static str>)> {
    let (always, after_tool): (&[_], _) = match host {
        Host::ClaudeCode => (
            &["SessionStart", "UserPromptSubmit", "Stop", "PostCompact"],
            Some(("PostToolUse", CLAUDE_TOOLS)),
        ),
        Host::Codex => {
            (&["SessionStart", "UserPromptSubmit", "Stop", "PostCompact"], Some(("PostToolUse", CODEX_TOOLS)))
        }
        Host::Gemini => (&["SessionStart", "BeforeAgent", "AfterAgent"], Some(("AfterTool", GEMINI_TOOLS))),
        Host::Cursor => (
            &["sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "afterFileEdit", "preCompact"],
            None,
        ),
        _ => (&[], None),
    };
    always
        .iter()
        .map(|&event| (event, None))
        .chain(after_tool.map(|(event, tools)| (event, Some(tools))))
        .collect()
}

/// Returns the objects and lists that adding the hooks may create.
pub fn pointers(host: Host) -> Vec<String> {
    let lists = events(host).into_iter().map(|(event, _)| format!("{HOOKS}/{event}"));
    lists.chain([HOOKS.into(), VERSION.into()]).collect()
}

/// Returns the pointer and the words of each of an event's hooks that runs memoryd.
fn ours(settings: &Value, event: &str) -> Vec<(String, Vec<String>)> {
    let items = |pointer: String| {
        let count = settings.pointer(&pointer).and_then(Value::as_array).map_or(0, Vec::len);
        (0..count).map(move |index| format!("{pointer}/{index}"))
    };
    // Cursor lists its hooks directly, and the other hosts in groups.
    let hooks =
        items(format!("{HOOKS}/{event}")).flat_map(|item| items(format!("{item}/hooks")).chain([item]));
    let with_words = |pointer: String| {
        let words = shlex::split(settings.pointer(&pointer)?["command"].as_str()?)?;
        Program::binary_in(&words, "hook").is_some().then_some((pointer, words))
    };
    hooks.filter_map(with_words).collect()
}

/// Returns the pointer and the words of every hook that runs memoryd.
pub fn entries(host: Host, settings: &Value) -> Vec<(String, Vec<String>)> {
    events(host).into_iter().flat_map(|(event, _)| ours(settings, event)).collect()
}

fn entry(host: Host, command: &str, tools: Option<&str>) -> Value {
    let timeout = if host == Host::Gemini { TIMEOUT_SECONDS * 1000 } else { TIMEOUT_SECONDS };
    let hooks = json!([{"type": "command", "command": command, "timeout": timeout}]);
    match tools {
        _ if host == Host::Cursor => json!({"command": command, "timeout": timeout}),
        Some(tools) => json!({"matcher": tools, "hooks": hooks}),
        None => json!({"hooks": hooks}),
    }
}

pub fn add(host: Host, document: &mut Document, program: &Program) -> Result<Vec<String>> {
    let arguments = ["hook", host.as_str()];
    let (command, mut added, mut updated) = (program.line(&arguments)?, Vec::new(), Vec::new());
    if host == Host::Cursor && document.value.pointer(VERSION).is_none() {
        document.set(VERSION, &json!(1))?;
    }
    for (event, tools) in events(host) {
        match ours(&document.value, event).first() {
            Some((_, words)) if *words == program.words(&arguments) => {}
            Some((pointer, _)) => {
                document.set(&format!("{pointer}/command"), &json!(command))?;
                updated.push(event);
            }
            // Codex trusts a hook by its position, so ours goes after the user's own.
            None => {
                document.push(&format!("{HOOKS}/{event}"), &entry(host, &command, tools))?;
                added.push(event);
            }
        }
    }
    let changes = [("add", added), ("update", updated)].into_iter().filter(|(_, events)| !events.is_empty());
    Ok(changes
        .map(|(verb, events)| format!("{verb} the hooks for {}: {command}", events.join(", ")))
        .collect())
}

pub fn remove(host: Host, document: &mut Document, existing: &Existing) -> Result<Option<String>> {
    let mut removed = Vec::new();
    for (event, _) in events(host) {
        while let Some((hook, _)) = ours(&document.value, event).pop() {
            let is_alone = |group: &&str| document.value.pointer(&format!("{group}/hooks/1")).is_none();
            let group = hook.strip_suffix("/hooks/0").filter(is_alone);
            document.remove(group.unwrap_or(&hook))?;
            removed.push(event);
        }
    }
    if removed.is_empty() {
        return Ok(None);
    }
    for pointer in pointers(host).iter().filter(|pointer| !existing.contains(*pointer)) {
        document.remove_if_empty(pointer)?;
    }
    if host == Host::Cursor && !existing.contains(VERSION) && document.value.pointer(HOOKS).is_none() {
        document.remove(VERSION)?;
    }
    removed.dedup();
    Ok(Some(format!("remove the hooks for {}", removed.join(", "))))
}
