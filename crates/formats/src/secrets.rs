//! Replaces the credentials in JSON.

use memoryd_secrets::{MARKER, redact};
use serde_json::Value;

/// Replaces the credentials in a text, and returns their number.
pub(crate) fn redact_text(text: &mut String) -> usize {
    let redacted = redact(text);
    let count = redacted.count;
    if count > 0 {
        *text = redacted.text.into_owned();
    }
    count
}

/// Some credentials, such as passwords, are known only by their field's name.
fn redact_field(name: &str, value: &mut Value) -> usize {
    let count = redact_texts(value);
    let is_word = |text: &&str| count == 0 && !text.contains(char::is_whitespace);
    match value.as_str().filter(is_word) {
        Some(word) if redact(&format!("\"{name}\": \"{word}\"")).count > 0 => {
            *value = MARKER.into();
            1
        }
        _ => count,
    }
}

/// Replaces the credentials at any depth, and returns their number.
pub(crate) fn redact_texts(value: &mut Value) -> usize {
    match value {
        Value::String(text) => redact_text(text),
        Value::Array(items) => items.iter_mut().map(redact_texts).sum(),
        Value::Object(fields) => fields.iter_mut().map(|(name, value)| redact_field(name, value)).sum(),
        _ => 0,
    }
}
