//! Reads the import format: one memory a line, in JSON.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memoryd_protocol::{Decode, Incoming, JSON_ESCAPE, Packed, frame, limits};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::time;

pub const TIME_FIELDS: [&str; 5] = ["observed_at", "created_at", "updated_at", "expires_at", "due_at"];
const WORD_FIELDS: [&str; 4] = ["tier", "kind", "origin", "novelty"];

/// As milliseconds, a smaller number is a time within three years of 1970. It is far likelier seconds.
const LEAST_MILLISECONDS: f64 = 1e11;

/// UTF-8, from a file that may start with a byte-order mark for UTF-8 or UTF-16.
pub fn decoded(file: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

/// JSON as the MessagePack that it stands for.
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

pub fn decode_field<T: Decode>(name: &str, json: &Value) -> Result<T> {
    let decoded = Packed::new(&Unescaped(json)).and_then(|packed| T::decode(packed.raw()));
    Ok(decoded.map_err(|error| error.in_field(name))?)
}

fn read_field(name: &str, value: Value) -> Result<Packed> {
    let value = match value {
        Value::String(text) if TIME_FIELDS.contains(&name) => {
            time::parse_exact(&text).map_err(|error| anyhow!("`{name}` {error}"))?.into()
        }
        Value::Number(number)
            if TIME_FIELDS.contains(&name)
                && number.as_f64().is_some_and(|ms| ms.abs() < LEAST_MILLISECONDS) =>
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

fn read_line(line: &str) -> Result<Incoming> {
    ensure!(
        line.starts_with('{'),
        "it is not a JSON object; the file must have one whole object on each line"
    );
    let object: Map<String, Value> = serde_json::from_str(line).map_err(|error| {
        let problem = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow!("it is not one whole JSON object, ended by a line feed: {problem}")
    })?;
    let mut fields = std::collections::BTreeMap::new();
    for (name, value) in object {
        let name = name.trim().to_lowercase();
        let value = read_field(&name, value)?;
        ensure!(fields.insert(name.clone(), value).is_none(), "`{name}` is given twice");
    }
    Ok(frame::from_bytes(&frame::to_bytes(&fields))?)
}

/// Each memory with its line number, up to the first fault. Blank lines are passed over.
pub fn read(file: impl Read) -> impl Iterator<Item = Result<(u64, Incoming)>> {
    let (mut file, mut bytes) = (decoded(file), Vec::new());
    let mut next_line = move || -> Result<Option<Option<Incoming>>> {
        bytes.clear();
        let most = limits::FRAME_BYTES;
        let length = file.by_ref().take(most as u64 + 1).read_until(b'\n', &mut bytes)?;
        ensure!(length <= most, "it is longer than the limit of {most} bytes");
        let line = str::from_utf8(&bytes).ok().context("it is not UTF-8; save the file as UTF-8")?;
        // Joining files leaves their byte-order marks at the starts of lines.
        let line = line.trim_start_matches('\u{feff}').trim();
        (length > 0).then(|| (!line.is_empty()).then(|| read_line(line)).transpose()).transpose()
    };
    let lines = (1..).map_while(move |number| {
        let line = next_line().with_context(|| format!("line {number}")).transpose()?;
        Some(line.map(|memory| memory.map(|memory| (number, memory))))
    });
    lines.filter_map(Result::transpose)
}
