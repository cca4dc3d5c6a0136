//! Reads a conversation in the form that OpenAI's APIs take: chat messages, or the items of a response.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::dates;
use crate::options::Options;
use crate::parsed::{NO_TEXT, Parsed};
use crate::records::Record;

/// Content is either a string or a list of parts, some of which hold text.
fn text_of(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
            texts.collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}

pub fn parse(mut record: Record, options: &Options) -> Result<Vec<Parsed>> {
    let title = options.session.as_deref().unwrap_or(&options.title);
    let session = if record.list > 1 { format!("{title}/{}", record.list) } else { title.to_owned() };
    let time = ["createdat", "timestamp"].into_iter().map(|name| record.take(name)).find(|it| !it.is_null());
    let observed_at = dates::read("created_at", &time.unwrap_or_default(), options.date_order)?;
    let turn = |origin: &str, author: Option<&str>, text: String, call: Option<&str>| {
        (!text.trim().is_empty()).then(|| {
            let meta = call.map(|call| json!({"call_id": call}));
            Parsed::from(json!({
                "session": session, "origin": origin, "author": author, "text": text, "meta": meta,
                "observed_at": observed_at,
            }))
        })
    };
    let call = |function: &Value, id: Option<&str>| {
        let arguments = Some(text_of(&function["arguments"])).filter(|it| !it.trim().is_empty());
        turn("intention", function["name"].as_str(), arguments.unwrap_or_else(|| "{}".into()), id)
    };

    let name = record.text("name")?;
    let content = text_of(&record.take("content"));
    let call_id = record.text("toolcallid")?.or(record.text("callid")?);
    let Some(role) = record.text("role")?.or(record.text("type")?) else { bail!("it has no `role`") };
    let (name, call_id) = (name.as_deref(), call_id.as_deref());
    let turns = match &*role.trim().to_lowercase() {
        "system" | "developer" => vec![Some(Parsed::Skipped("instructing the model"))],
        "user" | "human" => vec![turn("observation", name.or(Some("user")), content, None)],
        "tool" | "function" => vec![turn("observation", name, content, call_id.or(name))],
        "function_call_output" => vec![turn("observation", name, text_of(&record.take("output")), call_id)],
        "function_call" => vec![call(&json!({"name": name, "arguments": record.take("arguments")}), call_id)],
        "assistant" | "ai" => {
            let (calls, legacy_call) = (record.take("toolcalls"), record.take("functioncall"));
            let calls =
                calls.as_array().into_iter().flatten().map(|it| call(&it["function"], it["id"].as_str()));
            let legacy_call =
                legacy_call.is_object().then(|| call(&legacy_call, legacy_call["name"].as_str()));
            [turn("intention", name.or(Some("assistant")), content, None)]
                .into_iter()
                .chain(calls)
                .chain(legacy_call)
                .collect()
        }
        _ if content.is_empty() => vec![],
        _ => bail!("`role` must be user, assistant, tool, system or developer"),
    };
    let turns: Vec<_> = turns.into_iter().flatten().collect();
    Ok(if turns.is_empty() { vec![NO_TEXT] } else { turns })
}
