//! Maps the columns of a table, or the fields of any program's JSON, to the fields of a memory.

use memoryd_protocol::Error;
use serde_json::{Map, Value, json};

use crate::jsonl;
use crate::parsed::Parsed;

/// The text is in the first of these that a record has.
pub(crate) const TEXT_NAMES: [&str; 7] = ["text", "memory", "content", "message", "fact", "note", "notes"];
pub(crate) const TIME_NAMES: [&str; 3] = ["observedat", "timestamp", "date"];
/// The fields, besides `text` and `observed_at`, that a column can set.
pub(crate) const COLUMN_FIELDS: [&str; 22] = [
    "id",
    "key",
    "tier",
    "session",
    "collection",
    "kind",
    "origin",
    "author",
    "agent",
    "category",
    "value",
    "meta",
    "vector",
    "model",
    "embed",
    "importance",
    "confidence",
    "pinned",
    "created_at",
    "updated_at",
    "expires_at",
    "due_at",
];
/// The fields that only JSON can set.
pub(crate) const JSON_FIELDS: [&str; 8] =
    ["ttl_ms", "edited_at", "version", "novelty", "superseded", "links", "repeat", "source_id"];
const MIN_SIMILARITY: f64 = 0.75;

fn own_fields() -> impl Iterator<Item = &'static str> {
    ["text", "observed_at"].into_iter().chain(COLUMN_FIELDS).chain(JSON_FIELDS)
}

pub(crate) fn is_own(name: &str) -> bool {
    own_fields().any(|field| field.eq_ignore_ascii_case(name.trim()))
}

/// Whether `name` is a field of a memory, or a misspelling of one.
pub(crate) fn resembles_own(name: &str) -> bool {
    let is_near = |field| strsim::normalized_damerau_levenshtein(field, name) > MIN_SIMILARITY;
    // `createdAt` is another program's spelling, and not a mistake.
    is_own(name) || (!name.contains(char::is_uppercase) && own_fields().any(is_near))
}

/// Adds a field. If the name is taken by another value, a number is added to it, so that both are kept.
pub(crate) fn add_field(fields: &mut Map<String, Value>, name: String, value: Value) {
    let mut free = name.clone();
    for number in 2.. {
        if fields.get(&free).is_none_or(|held| *held == value) {
            break;
        }
        free = format!("{name}_{number}");
    }
    fields.insert(free, value);
}

/// Moves each of `names` to `others` if a memory's field cannot hold its value, as with a `kind` of "Book".
pub(crate) fn set_aside_unfit<'a>(
    names: impl IntoIterator<Item = &'a str>,
    fields: &mut Map<String, Value>,
    others: &mut Map<String, Value>,
) -> Vec<Parsed> {
    let mut warnings = Vec::new();
    for name in names {
        let Some(value) = fields.get(name) else { continue };
        let fits = match name {
            "model" | "vector" => fields.contains_key("vector"),
            _ => {
                let mut memory = json!({"text": "any", "session": "any"});
                memory[name] = value.clone();
                jsonl::memory(memory, [("collection", &None), ("session", &None)]).is_ok()
            }
        };
        if !fits && let Some(value) = fields.shift_remove(name) {
            // Another program's ids and models are expected to differ from memoryd's.
            if !["id", "model"].contains(&name) {
                let shown = value.to_string();
                let shown = Error::excerpt(&shown);
                warnings.push(Parsed::Warning(format!(
                    "a memory's `{name}` cannot be {shown}, so that is in `meta`"
                )));
            }
            add_field(others, name.into(), value);
        }
    }
    warnings
}
