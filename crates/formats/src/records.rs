//! Reads another program's JSON, which has a record on each line or one document with a list of records.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use crate::json::parse_json;
use crate::position::Position;
use crate::{jsonl, text};

/// The keys under which a document or a line may hold its records.
const LISTS: [&str; 7] = ["results", "memories", "messages", "records", "rows", "entities", "relations"];

/// Normalises a field's name, so that `createdAt`, `created_at` and `Created At` are equal.
pub(crate) fn normalise_name(name: &str) -> String {
    name.to_lowercase().chars().filter(|it| it.is_alphanumeric()).collect()
}

#[derive(Default)]
pub(crate) struct Record {
    fields: Map<String, Value>,
    /// The number of the record's list in the file, from 1. It is 0 for a record that is not in a list.
    pub list: u64,
}

impl Record {
    pub fn new(value: Value, list: u64) -> Result<Self> {
        match value {
            Value::Object(fields) => Ok(Self { fields, list }),
            _ => bail!("it is not a JSON object"),
        }
    }

    /// Here and in the other methods, `name` must be in the form that [`normalise_name`] returns.
    pub fn has(&self, name: &str) -> bool {
        self.fields.keys().any(|key| normalise_name(key) == name)
    }

    pub fn take(&mut self, name: &str) -> Value {
        let key = self.fields.keys().find(|key| normalise_name(key) == name).cloned();
        key.and_then(|key| self.fields.shift_remove(&key)).unwrap_or_default()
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

    /// Merges `metadata` with the fields that have not been taken, so that nothing is lost.
    pub fn into_meta(mut self) -> Result<Value> {
        let metadata = match self.take("metadata") {
            // A database exports a JSON column as a string.
            Value::String(json) => parse_json(&json).ok().context("`metadata` must be an object")?,
            other => other,
        };
        self.fields.retain(|_, value| !value.is_null());
        match metadata {
            Value::Object(metadata) => self.fields.extend(metadata),
            Value::Null => {}
            // PHP writes an empty map as an empty list.
            Value::Array(items) if items.is_empty() => {}
            _ => bail!("`metadata` must be an object"),
        }
        Ok(if self.fields.is_empty() { Value::Null } else { self.fields.into() })
    }
}

/// Returns the records that a value lists, or `None` if the value is itself a record.
fn listed(value: &mut Value) -> Option<Vec<Value>> {
    match value {
        Value::Array(items) => Some(std::mem::take(items)),
        Value::Object(fields) => {
            let lists = fields.iter_mut().filter(|(name, _)| LISTS.contains(&&*normalise_name(name)));
            lists.filter_map(|(_, list)| listed(list)).reduce(|mut all, more| {
                all.extend(more);
                all
            })
        }
        _ => None,
    }
}

type Values<'a> = Box<dyn Iterator<Item = Result<(Option<Position>, Value)>> + 'a>;

/// If the first line is complete JSON, the file is read line by line, so it may be of any size.
fn values<'a>(file: impl Read + 'a) -> Result<Values<'a>> {
    let mut file = text::decoded(file);
    let mut start = String::new();
    let first = loop {
        let at = Position::Line(start.len() as u64 + 1);
        match text::line(&mut file).context(at)? {
            Some(line) if line.is_empty() => start.push('\n'),
            line => break line.unwrap_or_default(),
        }
    };
    let is_by_line = first.is_empty() || serde_json::from_str::<serde::de::IgnoredAny>(&first).is_ok();
    let again = Cursor::new(start + &first + "\n").chain(file);
    if !is_by_line {
        let document = parse_json(&text::read_all(again)?).map_err(|it| anyhow!("it is not JSON: {it}"))?;
        return Ok(Box::new([Ok((None, document))].into_iter()));
    }
    Ok(Box::new(text::lines(again).map(|line| {
        let (position, line) = line?;
        Ok((Some(position), jsonl::parse_line(&line).context(position)?))
    })))
}

pub(crate) fn read<'a>(
    file: impl Read + 'a,
) -> Result<impl Iterator<Item = Result<(Position, Record)>> + 'a> {
    let mut lists = 0;
    Ok(values(file)?.flat_map(move |value| {
        let (line, mut value) = match value {
            Ok(value) => value,
            Err(error) => return vec![Err(error)],
        };
        let record = |at, value, list| Ok((at, Record::new(value, list).context(at)?));
        let Some(items) = listed(&mut value) else {
            return vec![record(line.unwrap_or(Position::Item(1)), value, 0)];
        };
        lists += 1;
        // If the whole document is on one line, an item's number is more useful than the line's.
        let at = |number| line.filter(|_| lists > 1).unwrap_or(Position::Item(number));
        (1..).zip(items).map(|(number, item)| record(at(number), item, lists)).collect()
    }))
}

/// Returns `None` if the file holds no records.
pub(crate) fn first(file: impl Read) -> Result<Option<Record>> {
    Ok(read(file)?.next().transpose()?.map(|(_, record)| record))
}
