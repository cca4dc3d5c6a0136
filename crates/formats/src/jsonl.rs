//! Reads memoryd's own format, which has one memory on each line as JSON.

use std::collections::BTreeMap;
use std::io::BufRead;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memoryd_protocol::{Decode, Error, Incoming, JSON_ESCAPE, Name, Packed, Token, frame};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::json::parse_json;
use crate::parsed::Parsed;
use crate::position::Position;
use crate::{dates, fields, text};

pub const TIME_FIELDS: [&str; 6] =
    ["observed_at", "created_at", "updated_at", "edited_at", "expires_at", "due_at"];
const WORD_FIELDS: [&str; 4] = ["tier", "kind", "origin", "novelty"];

/// A smaller number would be a time within three years of 1970, so it is far more likely to be in seconds.
const MIN_MILLISECONDS: f64 = 1e11;

/// Serialises JSON as MessagePack, and decodes the values that are escaped as base64.
struct Unescaped<'a>(&'a Value);

impl Serialize for Unescaped<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(map) => match map.get(JSON_ESCAPE).filter(|_| map.len() == 1) {
                Some(base64) => Packed::from_base64(base64.as_str().unwrap_or_default())
                    .map_err(|error| S::Error::custom(format!("has a {JSON_ESCAPE} that {}", error.message)))?
                    .serialize(serializer),
                None => serializer.collect_map(map.iter().map(|(key, value)| (key, Unescaped(value)))),
            },
            Value::Array(items) => serializer.collect_seq(items.iter().map(Unescaped)),
            scalar => scalar.serialize(serializer),
        }
    }
}

pub fn decode<T: Decode>(json: &Value) -> memoryd_protocol::Result<T> {
    T::decode(Packed::new(&Unescaped(json))?.raw())
}

pub fn decode_field<T: Decode>(name: &str, json: &Value) -> Result<T> {
    Ok(decode(json).map_err(|error| error.in_field(name))?)
}

fn read_field(name: &str, value: Value) -> Result<Packed> {
    let value = match value {
        Value::String(text) if TIME_FIELDS.contains(&name) => {
            dates::parse_exact(&text).map_err(|error| anyhow!("`{name}` {error}"))?.into()
        }
        Value::Number(number)
            if TIME_FIELDS.contains(&name)
                && number.as_f64().is_some_and(|ms| ms.abs() < MIN_MILLISECONDS) =>
        {
            bail!(
                "`{name}` is {number}, which may be seconds or milliseconds; write it like 2024-05-08T13:56:00Z"
            )
        }
        Value::String(word) if WORD_FIELDS.contains(&name) => word.trim().to_lowercase().into(),
        other => other,
    };
    decode_field(name, &value)
}

pub(crate) fn parse_line(line: &str) -> Result<Value> {
    parse_json(line).map_err(|error| {
        let problem = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow!("it is not one whole JSON object, ended by a line feed: {problem}")
    })
}

/// Converts a JSON object to a memory. `defaults` supplies the fields that `object` lacks.
pub(crate) fn memory(object: Value, defaults: [(&str, &Option<Name>); 2]) -> Result<Incoming> {
    let Value::Object(object) = object else { bail!("it is not a JSON object") };
    let mut fields = BTreeMap::new();
    for (name, value) in object {
        let name = name.trim().to_lowercase();
        let value = read_field(&name, value)?;
        ensure!(fields.insert(name.clone(), value).is_none(), "`{name}` is given twice");
    }
    for (name, default) in defaults {
        if default.is_some() && fields.get(name).is_none_or(|given| given.raw().token() == Token::Nil) {
            fields.insert(name.into(), Packed::new(default)?);
        }
    }
    Ok(frame::from_bytes(&frame::to_bytes(&fields))?)
}

fn parse(line: &str) -> Result<Parsed> {
    ensure!(
        line.starts_with('{'),
        "it is not a JSON object; the file must have one whole object on each line, or --format must name its format"
    );
    let mut object = parse_line(line)?;
    let names = || object.as_object().into_iter().flat_map(|fields| fields.keys());
    if names().eq(["settings"]) {
        return Ok(Parsed::Settings(object["settings"].take()));
    }
    if let Some(name) = names().find(|name| !fields::is_own(name)) {
        bail!(
            "a memory has no field `{}`; --format json keeps such fields in `meta`, and --text-column names \
             the one with the text",
            Error::excerpt(name)
        );
    }
    Ok(object.into())
}

pub(crate) fn read(file: impl BufRead) -> impl Iterator<Item = Result<(Position, Parsed)>> {
    text::lines(file).map(|line| {
        let (position, line) = line?;
        Ok((position, parse(&line).context(position)?))
    })
}
