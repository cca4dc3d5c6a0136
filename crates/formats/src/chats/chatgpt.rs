//! Reads a conversation of ChatGPT's export. Its messages form a tree, of which the chosen branch is kept.

use std::collections::HashSet;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::conversation::{Conversation, Role, Turn, branch_to};
use super::{INSTRUCTION, NOT_TEXT, OTHER_BRANCH, REASONING, TOOL_USE};
use crate::options::DateOrder;
use crate::parsed::Parsed;
use crate::records::Record;

/// ChatGPT puts a reference to a search result between these characters, which have no meaning elsewhere.
const REFERENCE_START: char = '\u{e200}';
const REFERENCE_END: char = '\u{e201}';
const REFERENCE_SEPARATOR: char = '\u{e202}';

/// Removes the citations, and replaces a reference to an entity with that entity's name.
fn without_references(text: &str) -> String {
    let mut pieces = text.split(REFERENCE_START);
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (reference, rest) = piece.split_once(REFERENCE_END).unwrap_or(("", piece));
        match reference.split_once(REFERENCE_SEPARATOR) {
            Some(("cite" | "filecite", _)) => {}
            Some(("entity", details)) => {
                let parsed: Value = serde_json::from_str(details).unwrap_or_default();
                plain.push_str(parsed[1].as_str().unwrap_or(details));
            }
            _ => plain.push_str(&reference.replace(REFERENCE_SEPARATOR, " ")),
        }
        plain.push_str(rest);
    }
    plain
}

fn reason_to_skip(role: Role, message: &Value) -> Option<Parsed> {
    // The `bio` tool saves a fact about the user, which is worth keeping.
    let is_to_tool = !matches!(message["recipient"].as_str(), None | Some("all" | "bio"));
    match (role, message["content"]["content_type"].as_str()) {
        (Role::System, _) | (_, Some("user_editable_context" | "model_editable_context")) => {
            Some(INSTRUCTION)
        }
        (_, Some("thoughts" | "reasoning_recap")) => Some(REASONING),
        _ if message["metadata"]["is_visually_hidden_from_conversation"] == true => Some(INSTRUCTION),
        (Role::User | Role::Assistant, _) if !is_to_tool => None,
        _ => Some(TOOL_USE),
    }
}

fn add_message(conversation: &mut Conversation, id: &str, message: &Value) -> Result<()> {
    let role = Role::parse(&message["author"]["role"])?;
    if let Some(why) = reason_to_skip(role, message) {
        conversation.skip(why);
        return Ok(());
    }
    let (content, metadata) = (&message["content"], &message["metadata"]);
    let parts = content["parts"].as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    let texts: Vec<&str> = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str())).collect();
    let files: Vec<&Value> =
        metadata["attachments"].as_array().into_iter().flatten().map(|it| &it["name"]).collect();
    if texts.len() < parts.len() || !files.is_empty() {
        conversation.skip(NOT_TEXT);
        if texts.iter().all(|text| text.trim().is_empty()) {
            return Ok(());
        }
    }
    conversation.add(Turn {
        id: id.into(),
        is_user: role == Role::User,
        text: without_references(&texts.join("\n")),
        time: &message["create_time"],
        meta: json!({"model": metadata["model_slug"], "attachments": Some(files).filter(|it| !it.is_empty())}),
    })
}

/// Returns the leaf with the latest message, for a conversation that does not name its chosen one.
fn latest_leaf(nodes: &Map<String, Value>) -> Option<&str> {
    let parents: HashSet<&str> = nodes.values().filter_map(|node| node["parent"].as_str()).collect();
    let time = |node: &Value| node["message"]["create_time"].as_f64().unwrap_or_default();
    let leaves = nodes.iter().filter(|(id, _)| !parents.contains(id.as_str()));
    leaves.max_by(|(_, one), (_, other)| time(one).total_cmp(&time(other))).map(|(id, _)| id.as_str())
}

pub fn parse(mut record: Record, order: Option<DateOrder>) -> Result<Vec<Parsed>> {
    let id = record.text("conversationid")?.or(record.text("id")?);
    let mut conversation = Conversation::new(id, record.text("title")?, record.get("createtime"), order)?;
    let nodes = record.get("mapping").as_object().context("it has no `mapping` of messages")?;
    let chosen = record.get("currentnode").as_str().filter(|id| nodes.contains_key(*id));
    let branch = branch_to(chosen.or_else(|| latest_leaf(nodes)), |id| nodes.get(id)?["parent"].as_str());
    let message_of = |id: &str| Some(&nodes.get(id)?["message"]).filter(|message| message.is_object());
    let mut others = nodes.keys().filter_map(|id| message_of(id)).count();
    for (id, message) in branch.into_iter().filter_map(|id| Some((id, message_of(id)?))) {
        add_message(&mut conversation, id, message)?;
        others -= 1;
    }
    (0..others).for_each(|_| conversation.skip(OTHER_BRANCH));
    Ok(conversation.finish())
}
