//! Reads Prism's `VectorRecord`s. They are stored in the Python adapter's layout, so that it can read them.

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use memoryd_protocol::{JSON_ESCAPE, Vector, frame};
use serde_json::{Value, json};

use crate::dates;
use crate::options::DateOrder;
use crate::parsed::Parsed;
use crate::records::Record;

fn vector(given: Value) -> Result<Value> {
    let components: Vec<f64> = match given {
        Value::Null => return Ok(Value::Null),
        Value::Object(mut fields) if fields.contains_key("values") => return vector(fields["values"].take()),
        Value::String(stored) => {
            match BASE64_STANDARD.decode(stored.trim()).as_ref().map(|it| it.as_chunks()) {
                Ok((numbers, [])) => numbers.iter().copied().map(f64::from_le_bytes).collect(),
                _ => bail!("`vector` is not the base64 of 64-bit floats"),
            }
        }
        list => serde_json::from_value(list).ok().context("`vector` must be base64, or a list of numbers")?,
    };
    let vector = Vector::from_f64(&components).map_err(|error| error.in_field("vector"))?;
    Ok(json!({JSON_ESCAPE: BASE64_STANDARD.encode(frame::to_bytes(&vector))}))
}

/// Prism's times are in seconds.
fn seconds(name: &str, given: Value, order: Option<DateOrder>) -> Result<Option<i64>> {
    match given.as_i64() {
        Some(seconds) if seconds < 100_000_000_000 => Ok(Some(seconds)),
        _ => dates::read(name, &given, order)?
            .as_str()
            .map(|it| Ok(it.parse::<Timestamp>()?.as_second()))
            .transpose(),
    }
}

pub fn parse(mut record: Record, order: Option<DateOrder>) -> Result<Parsed> {
    let mut nested = Record::new(record.take("provenance")).ok();
    let provenance = nested.as_mut().unwrap_or(&mut record);
    let (source, author) = (provenance.text("source")?, provenance.text("author")?);
    let observed_at = seconds("observed_at", provenance.take("observedat"), order)?;
    let created_at =
        seconds("created_at", record.take("createdat"), order)?.context("`created_at` is missing")?;
    let vector = vector(record.take("vector"))?;
    let model = record.text("embeddingmodel")?;
    // Prism has only one kind, so the field says nothing unless it names another.
    if record.get("kind") == "observation" {
        record.take("kind");
    }
    if let Some(others) = nested.map(Record::into_meta) {
        record.add("provenance", others);
    }
    Ok(Parsed::from(json!({
        "tier": "user",
        "key": record.text("id")?.context("`id` is missing")?,
        "collection": record.text("collection")?.context("`collection` is missing")?,
        "text": record.text("content")?,
        "author": author,
        "observed_at": Timestamp::from_second(observed_at.filter(|&it| it != 0).unwrap_or(created_at))?.to_string(),
        "value": {"created_at": created_at, "embedding_model": model, "source": source, "observed_at": observed_at},
        "model": (!vector.is_null()).then(|| model.as_deref().unwrap_or("unnamed")),
        "vector": vector,
        "embed": false,
        "meta": record.into_meta(),
    })))
}
