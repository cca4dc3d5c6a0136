//! One JSON record, whose fields are found however their names are spelt.

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use crate::dates;
use crate::fields::add_field;
use crate::json::parse_json;
use crate::options::DateOrder;

/// Normalises a field's name, so that `createdAt`, `created_at` and `Created At` are equal.
pub(crate) fn normalise_name(name: &str) -> String {
    name.to_lowercase().chars().filter(|it| it.is_alphanumeric()).collect()
}

fn key_of<'a>(fields: &'a Map<String, Value>, name: &str) -> Option<&'a String> {
    let letters =
        |key: &'a String| key.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase);
    fields.keys().find(|key| letters(key).eq(name.chars()))
}

/// In all methods, a `name` must be in the form that [`normalise_name`] returns.
#[derive(Default)]
pub(crate) struct Record {
    pub(super) fields: Map<String, Value>,
    /// The fields that stand beside the record's list, such as a conversation's time.
    pub(super) outer: Map<String, Value>,
    /// The number of the record's list in the file, from 1. It is 0 for a record that is not in a list.
    pub list: u64,
}

impl Record {
    pub fn new(value: Value) -> Result<Self> {
        match value {
            Value::Object(fields) => Ok(Self { fields, ..Self::default() }),
            _ => bail!("it is not a JSON object"),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        key_of(&self.fields, name).is_some()
    }

    pub fn get(&self, name: &str) -> &Value {
        key_of(&self.fields, name).map_or(&Value::Null, |key| &self.fields[key])
    }

    pub fn take(&mut self, name: &str) -> Value {
        let key = key_of(&self.fields, name).cloned();
        key.and_then(|key| self.fields.shift_remove(&key)).unwrap_or_default()
    }

    pub fn add(&mut self, key: &str, value: Value) {
        add_field(&mut self.fields, key.into(), value);
    }

    /// Makes a field that stands beside the record's list the record's own, unless it has one.
    pub fn inherit(&mut self, name: &str) {
        let key = key_of(&self.outer, name).filter(|_| self.get(name).is_null()).cloned();
        if let Some((key, value)) = key.and_then(|key| self.outer.shift_remove_entry(&key)) {
            self.take(name);
            self.fields.insert(key, value);
        }
    }

    /// Takes a field as text, or returns `None` if it is empty. A number is converted to its digits.
    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        match self.take(name) {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text).filter(|text| !text.is_empty())),
            Value::Number(number) => Ok(Some(number.to_string())),
            _ => bail!("`{name}` must be a text"),
        }
    }

    /// Takes the first of these times that the record has, or else the first that stands beside its list.
    pub fn take_time(&mut self, names: &[&str], order: Option<DateOrder>) -> Result<Option<Value>> {
        for fields in [&mut self.fields, &mut self.outer] {
            let mut keys = names.iter().filter_map(|name| key_of(fields, name));
            let key = keys.find(|key| !fields[*key].is_null() && fields[*key] != "").cloned();
            if let Some((key, time)) = key.and_then(|key| fields.shift_remove_entry(&key)) {
                return dates::read(&key, &time, order).map(Some);
            }
        }
        Ok(None)
    }

    /// Merges `metadata` with the fields that have not been taken, so that nothing is lost.
    pub fn into_fields(mut self) -> Map<String, Value> {
        let metadata = match self.take("metadata") {
            // A database exports a JSON column as a string.
            Value::String(json) => parse_json(&json).unwrap_or_else(|_| json.into()),
            other => other,
        };
        let mut others: Vec<_> = self.outer.into_iter().collect();
        self.fields.retain(|_, value| !value.is_null());
        match metadata {
            Value::Object(metadata) => {
                for (name, value) in metadata {
                    others.extend(self.fields.insert(name.clone(), value).map(|displaced| (name, displaced)));
                }
            }
            Value::Null => {}
            // PHP writes an empty map as an empty list.
            Value::Array(items) if items.is_empty() => {}
            other => others.push(("metadata".into(), other)),
        }
        others.into_iter().for_each(|(name, value)| add_field(&mut self.fields, name, value));
        self.fields
    }

    /// Like [`Self::into_fields`], but null if there are none.
    pub fn into_meta(self) -> Value {
        Some(self.into_fields()).filter(|fields| !fields.is_empty()).into()
    }
}
