//! Reads a conversation in the form that models' APIs take: chat messages, or the items of a response.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{INSTRUCTION, NOT_TEXT, REASONING};
use crate::dates;
use crate::fields::add_field;
use crate::options::Options;
use crate::parsed::{NO_TEXT, Parsed, ParsedMemory};
use crate::records::Record;

const CONTENT_NAMES: [&str; 5] = ["content", "text", "message", "parts", "value"];
const ROLE_NAMES: [&str; 5] = ["role", "type", "from", "sender", "speaker"];
const SPEAKERS: [&str; 7] = ["user", "human", "assistant", "ai", "gpt", "model", "system"];
const SESSION_NAMES: [&str; 5] = ["sessionid", "session", "conversationid", "threadid", "chatid"];
/// These may mean something else, such as a duration, so they are used only if they hold a date.
const OTHER_TIME_NAMES: [&str; 5] = ["createtime", "created", "date", "time", "ts"];
/// A shorter id, such as 7, may also be that of a conversation in another file.
const UNIQUE_ID_BYTES: usize = 8;

fn speaker_field(record: &Record) -> Option<&'static str> {
    let is_speaker = |word: &str| SPEAKERS.iter().any(|it| it.eq_ignore_ascii_case(word.trim()));
    ROLE_NAMES.into_iter().find(|name| record.get(name).as_str().is_some_and(is_speaker))
}

pub fn is_message(record: &Record) -> bool {
    let has_content = CONTENT_NAMES.iter().chain(&["data"]).any(|name| record.has(name));
    record.has("role") || record.has("callid") || (has_content && speaker_field(record).is_some())
}

struct Turn {
    origin: &'static str,
    author: Option<String>,
    text: String,
    call_id: Option<String>,
}

/// The turns of one message, and what is left out of it.
#[derive(Default)]
struct Message {
    turns: Vec<Turn>,
    skipped: Vec<Parsed>,
}

impl Message {
    fn add(&mut self, origin: &'static str, author: Option<&str>, text: String, call_id: Option<&str>) {
        if !text.trim().is_empty() {
            self.turns.push(Turn {
                origin,
                author: author.map(Into::into),
                text,
                call_id: call_id.map(Into::into),
            });
        }
    }

    fn add_call(&mut self, name: Option<&str>, arguments: &Value, id: Option<&str>) {
        let text = match arguments {
            Value::String(text) if !text.trim().is_empty() => text.clone(),
            Value::String(_) | Value::Null => "{}".into(),
            other => other.to_string(),
        };
        self.add("intention", name, text, id);
    }

    /// Content is a string or a list of parts. A part that uses a tool becomes a turn of its own.
    fn text_of(&mut self, content: &Value) -> String {
        let parts = match content {
            Value::Null => return String::new(),
            Value::String(text) => return text.clone(),
            Value::Array(parts) => parts.as_slice(),
            _ if content["parts"].is_array() => return self.text_of(&content["parts"]),
            _ if content["text"].is_string() => std::slice::from_ref(content),
            other => return other.to_string(),
        };
        let mut texts = Vec::new();
        for part in parts {
            match (part["type"].as_str(), part.as_str().or(part["text"].as_str())) {
                (Some("thinking" | "redacted_thinking" | "reasoning"), _) => self.skipped.push(REASONING),
                (_, Some(text)) => texts.push(text),
                (Some("tool_use"), _) => {
                    self.add_call(part["name"].as_str(), &part["input"], part["id"].as_str())
                }
                (Some("tool_result"), _) => {
                    let result = self.text_of(&part["content"]);
                    self.add("observation", None, result, part["tool_use_id"].as_str());
                }
                _ => self.skipped.push(NOT_TEXT),
            }
        }
        texts.join("\n")
    }

    fn add_reply(&mut self, record: &mut Record, name: Option<&str>, text: String) {
        // What the model says comes before its calls.
        let calls = std::mem::take(&mut self.turns);
        self.add("intention", name.or(Some("assistant")), text, None);
        self.turns.extend(calls);
        for call in record.take("toolcalls").as_array().into_iter().flatten() {
            let function = call.get("function").unwrap_or(call);
            let arguments = function.get("arguments").unwrap_or(&function["args"]);
            self.add_call(function["name"].as_str(), arguments, call["id"].as_str());
        }
        if let call @ Value::Object(_) = record.take("functioncall") {
            self.add_call(call["name"].as_str(), &call["arguments"], call["name"].as_str());
        }
    }

    /// Takes from `record` the fields that make its turns.
    fn read(record: &mut Record) -> Result<Self> {
        let mut message = Self::default();
        let role_name = if record.has("role") { None } else { speaker_field(record).or(Some("type")) };
        let Some(role) = record.text(role_name.unwrap_or("role"))? else { bail!("it has no `role`") };
        let name = record.text("name")?;
        let call_id = record.text("toolcallid")?.or(record.text("callid")?);
        let (name, call_id) = (name.as_deref(), call_id.as_deref());
        let content = CONTENT_NAMES.into_iter().find(|name| !record.get(name).is_null());
        let text = message.text_of(&content.map(|name| record.take(name)).unwrap_or_default());
        match &*role.trim().to_lowercase() {
            "system" | "developer" => message.skipped.push(INSTRUCTION),
            "reasoning" => message.skipped.push(REASONING),
            "user" | "human" => message.add("observation", name.or(Some("user")), text, None),
            "assistant" | "ai" | "gpt" | "model" => message.add_reply(record, name, text),
            "tool" | "function" => message.add("observation", name, text, call_id.or(name)),
            "function_call" => message.add_call(name, &record.take("arguments"), call_id),
            "function_call_output" => {
                let output = message.text_of(&record.take("output"));
                message.add("observation", name, output, call_id);
            }
            _ if text.is_empty() => {}
            _ => bail!("`role` must be user, assistant, tool, system or developer"),
        }
        Ok(message)
    }
}

/// LangChain puts a message's fields in `data`, and some logs put them in `message`.
fn unwrap_message(record: &mut Record) {
    let wrapper = ["data", "message"].into_iter().find(|name| record.get(name).get("content").is_some());
    if let Some(Value::Object(fields)) =
        wrapper.filter(|_| !record.has("content")).map(|name| record.take(name))
    {
        let is_empty = |value: &Value| *value == json!({}) || *value == json!([]);
        fields
            .into_iter()
            .filter(|(_, value)| !is_empty(value))
            .for_each(|(name, value)| record.add(&name, value));
    }
}

pub struct Reader<'a> {
    options: &'a Options,
    /// The session and time of the last message that had a time.
    latest: Option<(String, Value)>,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, latest: None }
    }

    fn take_session(&self, record: &mut Record) -> Result<String> {
        SESSION_NAMES.into_iter().for_each(|name| record.inherit(name));
        let is_id = |name: &&str| record.get(name).is_string() || record.get(name).is_number();
        let name = SESSION_NAMES.into_iter().find(is_id).filter(|_| self.options.session.is_none());
        let title = self.options.session.as_deref().unwrap_or(&self.options.title);
        Ok(match name.map(|name| record.text(name)).transpose()?.flatten() {
            Some(id) if id.len() >= UNIQUE_ID_BYTES => id,
            Some(id) => format!("{title}/{id}"),
            None if record.list > 1 => format!("{title}/{}", record.list),
            None => title.to_owned(),
        })
    }

    fn take_time(&self, record: &mut Record) -> Result<Option<Value>> {
        let order = self.options.date_order;
        let time = record.take_time(&["createdat", "timestamp"], order)?;
        Ok(time.or_else(|| {
            OTHER_TIME_NAMES.into_iter().find_map(|name| {
                record.inherit(name);
                dates::read(name, record.get(name), order).ok().filter(|time| !time.is_null())
            })
        }))
    }

    pub fn parse(&mut self, mut record: Record) -> Result<Vec<Parsed>> {
        unwrap_message(&mut record);
        let (session, time) = (self.take_session(&mut record)?, self.take_time(&mut record)?);
        let Message { turns, skipped: mut parsed } = Message::read(&mut record)?;
        // A message with no time would be dated today, and so come after the later ones.
        self.latest.take_if(|(latest, _)| *latest != session);
        self.latest = time.clone().map(|time| (session.clone(), time)).or(self.latest.take());
        let others = record.into_fields();
        for Turn { origin, author, text, call_id } in turns {
            let mut meta = Map::from_iter(call_id.map(|id| ("call_id".to_owned(), id.into())));
            let unless_empty =
                |meta: &Map<String, Value>| Value::from((!meta.is_empty()).then(|| meta.clone()));
            let identity = json!({
                "session": session, "origin": origin, "author": author, "text": text,
                "meta": unless_empty(&meta), "observed_at": time,
            });
            others.iter().for_each(|(name, value)| add_field(&mut meta, name.clone(), value.clone()));
            let mut fields = identity.clone();
            fields["meta"] = unless_empty(&meta);
            fields["observed_at"] = self.latest.as_ref().map(|(_, time)| time.clone()).into();
            parsed.push(Parsed::Memory(ParsedMemory { fields, user: None, identity: Some(identity) }));
        }
        Ok(if parsed.is_empty() { vec![NO_TEXT] } else { parsed })
    }
}
