//! The lines of Codex's transcripts.

use serde_json::Value;

use super::conversation::Conversation;
use crate::edits::edited_files;
use crate::text::parts;

/// The kinds of line that are known to hold no turn. An `event_msg` repeats what a `response_item` says.
const BOOKKEEPING: [&str; 4] = ["event_msg", "token_usage_record", "turn_context", "world_state"];

pub fn is_own(line: &Value) -> bool {
    line["payload"].is_object() && (line["type"] == "session_meta" || line["type"] == "response_item")
}

/// Returns the parts of a message in the user's role that the user wrote. Newer versions mark each part.
fn typed(item: &Value) -> String {
    let kinds = &item["internal_chat_message_metadata_passthrough"]["content_item_kinds"];
    let is_typed = |index: usize| {
        kinds[index].as_str().is_none_or(|kind| kind.starts_with("user.") || kind == "unknown")
    };
    let is_image_tag = |text: &&str| text.starts_with("<image") || text.starts_with("</image>");
    let all = item["content"].as_array().into_iter().flatten().enumerate();
    let texts = all.filter(|&(index, _)| is_typed(index)).flat_map(|(_, part)| parts(part));
    texts.filter(|text| !is_image_tag(text)).collect::<Vec<_>>().join("\n")
}

fn read_item(item: &Value, conversation: &mut Conversation) {
    match (item["type"].as_str().unwrap_or_default(), item["role"].as_str()) {
        ("message", Some("user")) => conversation.prompt(&typed(item)),
        ("message", Some("assistant")) => {
            conversation.drop_reply();
            conversation.say(&parts(&item["content"]).join("\n"));
        }
        (kind, _) if kind.ends_with("_call") => {
            conversation.drop_reply();
            let arguments = item["arguments"].as_str().and_then(|json| serde_json::from_str(json).ok());
            let input = arguments.as_ref().unwrap_or(&item["input"]);
            conversation.edit(edited_files(item["name"].as_str().unwrap_or_default(), input));
        }
        _ => {}
    }
}

pub fn read(line: &Value, conversation: &mut Conversation) {
    let payload = &line["payload"];
    conversation.set_time(&line["timestamp"]);
    match line["type"].as_str().unwrap_or_default() {
        // A forked session repeats this line of its original after its own.
        "session_meta" if conversation.folder.is_some() => {}
        "session_meta" => {
            conversation.set_session(&payload["id"]);
            conversation.set_folder(payload["cwd"].as_str());
            conversation.remote = payload["git"]["repository_url"].as_str().map(Into::into);
            conversation.is_subagent = !payload["source"]["subagent"].is_null();
        }
        "response_item" => read_item(payload, conversation),
        "event_msg" if payload["type"] == "task_complete" => conversation.end_reply(),
        "compacted" => {
            // The model's summary has just been written as a message, which is not a reply.
            conversation.drop_reply();
            conversation.summary(payload["message"].as_str().unwrap_or_default());
        }
        kind if BOOKKEEPING.contains(&kind) => {}
        _ => conversation.skip_unknown(),
    }
}
