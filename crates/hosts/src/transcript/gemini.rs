//! The lines of Gemini CLI's transcripts.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::conversation::Conversation;
use crate::edits::edited_files;
use crate::text::{between, parts};

/// A transcript that is one document names its session and starts its messages within this many bytes.
pub const HEADER_BYTES: u64 = 1024;
/// The host makes the model say this after a summary.
const ACKNOWLEDGEMENT: &str = "Got it. Thanks for the additional context!";
/// The messages that a compaction keeps are written again within this time, before the originals are removed.
const COPYING_MS: i64 = 1000;

pub fn is_header(line: &Value) -> bool {
    line["sessionId"].is_string() && line["projectHash"].is_string()
}

pub fn is_start_of_document(start: &str) -> bool {
    let header = start.split_once(r#""messages""#).map_or("", |(header, _)| header);
    header.contains(r#""sessionId""#) && header.contains(r#""projectHash""#) && !header.contains('}')
}

/// The host notes a project's folder beside its `chats`.
pub fn folder_of(transcript: &Path) -> Option<PathBuf> {
    let transcript = transcript.canonicalize().ok()?;
    let note =
        transcript.ancestors().take(4).find_map(|it| std::fs::read_to_string(it.join(".project_root")).ok());
    note.map(|folder| folder.trim().into())
}

fn read_message(message: &Value, conversation: &mut Conversation) {
    conversation.set_time(&message["timestamp"]);
    if conversation.copying_since.zip(conversation.now).is_some_and(|(since, now)| now - since < COPYING_MS) {
        conversation.is_new_message(&message["id"]);
        return;
    }
    for call in
        message["toolCalls"].as_array().into_iter().flatten().filter(|call| call["status"] == "success")
    {
        conversation.edit(edited_files(call["name"].as_str().unwrap_or_default(), &call["args"]));
    }
    let text = parts(&message["content"]).concat();
    if text.trim().is_empty() || !conversation.is_new_message(&message["id"]) {
        return;
    }
    match message["type"].as_str().unwrap_or_default() {
        "user" if text.contains("</state_snapshot>") && text.trim_start().starts_with('<') => {
            conversation.summary(&text);
            conversation.copying_since = conversation.now;
        }
        "user" => {
            conversation.set_folder(between(&text, "**Workspace Directories:**\n  - ", "\n"));
            conversation.prompt(&text);
        }
        // A hook gets everything that the model says in a turn as its reply, so nothing is dropped at a tool call.
        "gemini" if text != ACKNOWLEDGEMENT => conversation.say(&text),
        "gemini" | "info" | "warning" | "error" => {}
        _ => conversation.skip_unknown(),
    }
}

pub fn read(line: &Value, conversation: &mut Conversation) {
    if is_header(line) {
        conversation.set_session(&line["sessionId"]);
        conversation.is_subagent = line["kind"] == "subagent";
    } else if line["type"].is_string() {
        read_message(line, conversation);
    } else if let Some(messages) = line["$set"]["messages"].as_array() {
        messages.iter().for_each(|message| read_message(message, conversation));
        conversation.copying_since = None;
    } else if line["$patch"]["removeIds"].is_array() {
        conversation.copying_since = None;
    } else if ["$set", "$patch", "$rewindTo"].iter().all(|change| line[change].is_null()) {
        conversation.skip_unknown();
    }
}

/// These types leave out the tools' output, so that a large document is not held in RAM.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    session_id: Value,
    messages: Vec<Message>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    id: Value,
    timestamp: Value,
    r#type: Value,
    content: Value,
    tool_calls: Option<Vec<Call>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Call {
    name: Value,
    status: Value,
    args: Option<Arguments>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Arguments {
    file_path: Value,
}

pub fn read_document(file: impl Read, conversation: &mut Conversation) -> serde_json::Result<()> {
    let Document { session_id, messages } = serde_json::from_reader(std::io::BufReader::new(file))?;
    conversation.set_session(&session_id);
    for message in messages {
        read_message(&serde_json::to_value(message)?, conversation);
        // A document has each message only once.
        conversation.copying_since = None;
    }
    Ok(())
}
