//! Reads a conversation of Claude's export.

use std::collections::HashMap;

use anyhow::{Context, Result};
use memoryd_protocol::limits;
use serde_json::{Value, json};

use super::conversation::{Conversation, Role, Turn, branch_to};
use super::{INSTRUCTION, NOT_TEXT, OTHER_BRANCH, REASONING, TOOL_USE};
use crate::options::DateOrder;
use crate::parsed::Parsed;
use crate::records::Record;

fn list(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Returns the messages that lead to the chosen one. An older export names no parents, and has only those.
fn chosen_branch<'a>(messages: &'a [Value], chosen: &'a Value) -> Vec<&'a Value> {
    let by_id: HashMap<&str, &Value> =
        messages.iter().filter_map(|it| Some((it["uuid"].as_str()?, it))).collect();
    let parent_of =
        |message: &'a Value| message["parent_message_uuid"].as_str().filter(|id| by_id.contains_key(id));
    if by_id.len() < messages.len() || messages.iter().all(|message| parent_of(message).is_none()) {
        return messages.iter().collect();
    }
    let leaf =
        chosen.as_str().filter(|id| by_id.contains_key(id)).or_else(|| messages.last()?["uuid"].as_str());
    branch_to(leaf, |id| parent_of(by_id[id])).into_iter().map(|id| by_id[id]).collect()
}

/// A message's `text` repeats its blocks, with the reasoning mixed in, so it is used only if there are none.
fn text_of(conversation: &mut Conversation, message: &Value) -> String {
    let blocks = list(&message["content"]);
    if blocks.is_empty() {
        return message["text"].as_str().unwrap_or_default().into();
    }
    let mut texts = Vec::new();
    for block in blocks {
        match (block["type"].as_str(), block["text"].as_str()) {
            (Some("thinking"), _) => conversation.skip(REASONING),
            (Some("tool_use" | "tool_result" | "token_budget"), _) => conversation.skip(TOOL_USE),
            (_, Some(text)) => texts.push(text),
            _ => conversation.skip(NOT_TEXT),
        }
    }
    texts.join("\n")
}

fn add_message(conversation: &mut Conversation, id: &str, message: &Value, meta: Value) -> Result<()> {
    let role = Role::parse(&message["sender"])?;
    if matches!(role, Role::System | Role::Tool) {
        conversation.skip(if role == Role::System { INSTRUCTION } else { TOOL_USE });
        return Ok(());
    }
    let (is_user, time) = (role == Role::User, &message["created_at"]);
    // A long text that the user pasted is an attachment.
    let mut attached = 0;
    for (number, attachment) in list(&message["attachments"]).iter().enumerate() {
        let is_fit = |text: &&str| !text.trim().is_empty() && text.len() <= limits::TEXT_BYTES;
        let Some(text) = attachment["extracted_content"].as_str().filter(is_fit) else { continue };
        let meta = json!({"attachments": [attachment["file_name"]]});
        conversation.add(Turn { id: format!("{id}/{number}"), is_user, text: text.into(), time, meta })?;
        attached += 1;
    }
    if attached < list(&message["attachments"]).len().max(list(&message["files"]).len()) {
        conversation.skip(NOT_TEXT);
    }
    let text = text_of(conversation, message);
    conversation.add(Turn { id: id.into(), is_user, text, time, meta })
}

pub fn parse(mut record: Record, order: Option<DateOrder>) -> Result<Vec<Parsed>> {
    let (id, title, mut summary) = (record.text("uuid")?, record.text("name")?, record.text("summary")?);
    let mut conversation = Conversation::new(id, title, record.get("createdat"), order)?;
    let messages = record.get("chatmessages").as_array().context("it has no list of `chat_messages`")?;
    let branch = chosen_branch(messages, record.get("currentleafmessageuuid"));
    for (number, message) in branch.iter().enumerate() {
        let id = message["uuid"].as_str().map_or(number.to_string(), String::from);
        let meta = json!({"model": record.get("model"), "summary": summary.take()});
        add_message(&mut conversation, &id, message, meta)?;
    }
    (branch.len()..messages.len()).for_each(|_| conversation.skip(OTHER_BRANCH));
    Ok(conversation.finish())
}
