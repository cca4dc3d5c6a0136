//! The details that tell one discovery from another with the same description.

use crate::{Content, Raw, Token};

/// At most this many fields are listed, out of this many that are looked at.
const MAX_FIELDS: usize = 16;
const MAX_VISITED: usize = 256;
/// A field is short if its name and its value each take at most this many bytes.
const MAX_FIELD_BYTES: usize = 80;
const MAX_LIST_ITEMS: u32 = 8;
const MAX_DEPTH: usize = 3;

fn short_text(raw: Raw<'_>, depth: usize) -> Option<String> {
    let text = match raw.token() {
        Token::Bool(it) => it.to_string(),
        Token::Int(it) => it.to_string(),
        Token::F32(it) => format!("{it:?}"),
        Token::F64(it) => format!("{it:?}"),
        Token::Text(it) if it.len() <= MAX_FIELD_BYTES => raw.as_str()?.to_owned(),
        Token::List(length) if length <= MAX_LIST_ITEMS && depth < MAX_DEPTH => {
            let items: Option<Vec<_>> = raw.children().map(|item| short_text(item, depth + 1)).collect();
            format!("[{}]", items?.join(", "))
        }
        _ => return None,
    };
    Some(text).filter(|text| text.len() <= MAX_FIELD_BYTES && !text.trim().is_empty())
}

fn collect(map: Raw<'_>, path: &str, depth: usize, visits_left: &mut usize, fields: &mut Vec<String>) {
    for (name, raw) in map.entries() {
        if *visits_left == 0 || fields.len() == MAX_FIELDS {
            return;
        }
        *visits_left -= 1;
        let Some(name) = short_text(name, MAX_DEPTH) else { continue };
        match short_text(raw, 0) {
            Some(text) => fields.push(format!("{path}{name}: {text}")),
            None if depth < MAX_DEPTH => {
                collect(raw, &format!("{path}{name}."), depth + 1, visits_left, fields)
            }
            None => {}
        }
    }
}

impl Content {
    /// Returns the value's short fields and the confidence, as in `formula: SnSe; confidence: 0.9`. The text
    /// is empty if there are none.
    pub fn short_fields(&self) -> String {
        let mut fields = Vec::new();
        if let Some(value) = &self.value {
            fields.extend(short_text(value.raw(), 0).map(|text| format!("value: {text}")));
            collect(value.raw(), "", 1, &mut { MAX_VISITED }, &mut fields);
        }
        // A value often repeats the memory's text and confidence.
        let repeats_text = |field: &str| field.split_once(": ").map(|(_, it)| it) == self.text.as_deref();
        let repeats_confidence = |field: &str| self.confidence.is_some() && field.starts_with("confidence: ");
        fields.retain(|field| !repeats_text(field) && !repeats_confidence(field));
        fields.extend(self.confidence.map(|confidence| format!("confidence: {confidence}")));
        fields.join("; ")
    }
}
