//! Finds the records in a JSON value, which may hold them in lists at any depth.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::record::{Record, normalise_name};
use crate::fields::add_field;

/// The keys under which an object may hold its records.
const LISTS: [&str; 17] = [
    "results",
    "memories",
    "messages",
    "records",
    "rows",
    "entities",
    "relations",
    "conversations",
    "conversation",
    "history",
    "turns",
    "items",
    "entries",
    "facts",
    "notes",
    "data",
    "contents",
];
/// An object with one of these is a record, even if it also has a list such as `entities`.
const RECORD_FIELDS: [&str; 9] =
    ["text", "memory", "content", "message", "fact", "note", "entitytype", "mapping", "chatmessages"];
/// A field beside a list goes to each of its records up to this size. A larger one goes only to the last.
const SHARED_BYTES: usize = 256;

fn holds_records(name: &str, value: &Value) -> bool {
    LISTS.contains(&&*normalise_name(name))
        && match value {
            Value::Array(_) => true,
            Value::Object(fields) => fields.iter().any(|(name, value)| holds_records(name, value)),
            _ => false,
        }
}

fn is_container(record: &Record) -> bool {
    let is_chat = record.get("messages").is_array() && !record.has("memory");
    (is_chat || !RECORD_FIELDS.iter().any(|name| record.has(name)))
        && record.fields.iter().any(|(name, value)| holds_records(name, value))
}

/// Returns the model's answer, which a log of requests has beside the messages that were sent.
fn take_reply(container: &mut Record) -> Option<Value> {
    let name =
        ["response", "completion", "reply", "answer", "output"].into_iter().find(|it| container.has(it));
    let choices = name.map_or(container.get("choices"), |name| &container.get(name)["choices"]);
    if let message @ Value::Object(_) = &choices[0]["message"] {
        return Some(message.clone());
    }
    let name = name?;
    match container.get(name) {
        Value::String(_) => Some(json!({"role": "assistant", "content": container.take(name)})),
        Value::Object(fields) if fields.contains_key("content") || fields.contains_key("text") => {
            let mut message = container.take(name);
            message.as_object_mut()?.entry("role").or_insert("assistant".into());
            Some(message)
        }
        reply => Some(reply["message"].clone()).filter(Value::is_object),
    }
}

/// Numbers a file's lists in the order in which they give a record.
#[derive(Default)]
pub(super) struct Lists {
    count: u64,
}

impl Lists {
    /// Appends the records of `value`. `list` is the number of the list that holds it, once that has one.
    pub fn unpack(&mut self, value: Value, list: &mut Option<u64>, records: &mut Vec<Result<Record>>) {
        let value = match value {
            Value::Array(items) => return self.unpack_all(items, records),
            Value::String(text) if *list != Some(0) => json!({"text": text}),
            value => value,
        };
        match Record::new(value) {
            Ok(container) if is_container(&container) => self.unpack_container(container, records),
            record => {
                let list = *list.get_or_insert_with(|| {
                    self.count += 1;
                    self.count
                });
                records.push(record.map(|record| Record { list, ..record }));
            }
        }
    }

    fn unpack_all(&mut self, items: Vec<Value>, records: &mut Vec<Result<Record>>) {
        let mut list = None;
        items.into_iter().for_each(|item| self.unpack(item, &mut list, records));
    }

    fn unpack_container(&mut self, mut container: Record, records: &mut Vec<Result<Record>>) {
        let reply = container.has("messages").then(|| take_reply(&mut container)).flatten();
        // The length of a list says nothing about its records.
        container.fields.retain(|name, value| !value.is_null() && (name != "count" || !value.is_number()));
        let (mut items, mut beside) = (Vec::new(), Map::new());
        let has_objects =
            container.fields.iter().any(|(name, it)| holds_records(name, it) && !it[0].is_string());
        for (name, value) in container.fields {
            match value {
                // Beside a list of records, a list of words such as `entities` describes them.
                value if !holds_records(&name, &value) || (has_objects && value[0].is_string()) => {
                    beside.insert(name, value);
                }
                Value::Array(more) => items.extend(more),
                inner => items.push(inner),
            }
        }
        items.extend(reply);
        let first = records.len();
        self.unpack_all(items, records);
        for (name, value) in beside {
            let receivers = if value.to_string().len() <= SHARED_BYTES { usize::MAX } else { 1 };
            for record in records[first..].iter_mut().flatten().rev().take(receivers) {
                add_field(&mut record.outer, name.clone(), value.clone());
            }
        }
    }
}
