//! The lines of Claude Code's transcripts.

use serde_json::Value;

use super::conversation::Conversation;
use crate::edits::edited_files;
use crate::text::{between, parts};

/// The kinds of line that are known to hold no turn.
const BOOKKEEPING: &str = "agent-name ai-title api-request api-request-blob api-request-route api-request-shape \
    atis-latch attachment call-started cost-state custom-title file-history-snapshot last-prompt mode \
    permission-mode pr-link progress queue-operation summary system tag tools-used";

pub fn is_own(line: &Value) -> bool {
    let is_of_session = line["sessionId"].is_string() && line["type"].is_string() && line["role"].is_null();
    is_of_session || line["leafUuid"].is_string() || line["type"] == "file-history-snapshot"
}

fn blocks<'a>(line: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    line["message"]["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

/// Returns a slash command as it was typed. A built-in one never reaches the model or a hook, and is left out.
fn as_typed(message: &str) -> String {
    match between(message, "<command-name>", "</command-name>") {
        Some(name) if message.starts_with("<command-message>") => {
            format!("{name} {}", between(message, "<command-args>", "</command-args>").unwrap_or_default())
        }
        Some(_) if message.starts_with("<command-name>") => String::new(),
        _ => message.into(),
    }
}

pub fn read(line: &Value, conversation: &mut Conversation) {
    if line["isSidechain"] == true {
        return;
    }
    conversation.set_time(&line["timestamp"]);
    conversation.set_folder(line["cwd"].as_str());
    let kind = line["type"].as_str().unwrap_or_default();
    let text = || parts(&line["message"]["content"]).join("\n");
    if ["user", "assistant"].contains(&kind) {
        conversation.set_session(&line["sessionId"]);
        if !conversation.is_new_message(&line["uuid"]) {
            return;
        }
    }
    match kind {
        "user" if line["isCompactSummary"] == true => {
            conversation.end_reply();
            conversation.summary(&text());
        }
        "user" if blocks(line, "tool_result").next().is_some() => {}
        "user" if line["isMeta"] == true => conversation.end_reply(),
        "user" => conversation.prompt(&as_typed(&text())),
        "assistant" if line["isApiErrorMessage"] == true || line["message"]["model"] == "<synthetic>" => {}
        "assistant" => {
            conversation.say(&text());
            for call in blocks(line, "tool_use") {
                conversation.drop_reply();
                conversation.edit(edited_files(call["name"].as_str().unwrap_or_default(), &call["input"]));
            }
        }
        // A prompt that is typed while the agent works is kept in this form.
        "attachment" if line["attachment"]["type"] == "queued_command" => {
            conversation.prompt(&parts(&line["attachment"]["prompt"]).join("\n"));
        }
        _ if BOOKKEEPING.split_whitespace().any(|known| known == kind) => {}
        _ => conversation.skip_unknown(),
    }
}
