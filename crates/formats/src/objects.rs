//! Reads any program's JSON records that have a text, such as `[{"text": "Likes tea"}]`.

use anyhow::{Result, bail};
use memoryd_protocol::Error;
use serde_json::{Map, Value};

use crate::fields::{self, COLUMN_FIELDS, JSON_FIELDS, TEXT_NAMES, TIME_NAMES};
use crate::options::Options;
use crate::parsed::{NO_TEXT, Parsed};
use crate::records::{Record, normalise_name};
use crate::{dates, jsonl};

const NAME_FIELDS: [&str; 3] = ["key", "session", "collection"];
const NUMBER_FIELDS: [&str; 2] = ["importance", "confidence"];

fn take_text(record: &mut Record, options: &Options) -> Result<Option<String>> {
    let chosen = options.text_column.as_deref().map(normalise_name);
    let names = chosen.as_deref().map_or(TEXT_NAMES.to_vec(), |name| vec![name]);
    if !names.iter().chain(&["value", "vector"]).any(|name| record.has(name)) {
        let all = record.names().collect::<Vec<_>>().join(", ");
        bail!("it has no field of text; give --text-column with one of its fields: {}", Error::excerpt(&all));
    }
    let has_text = |name: &&str| !record.get(name).is_null() && record.get(name) != "";
    names.into_iter().find(has_text).map_or(Ok(None), |name| record.text(name))
}

pub fn parse(mut record: Record, options: &Options) -> Result<Vec<Parsed>> {
    let mut fields = Map::new();
    let text = take_text(&mut record, options)?.filter(|text| !text.trim().is_empty());
    fields.extend(text.map(|text| ("text".into(), text.into())));
    let observed_at = record.take_time(&TIME_NAMES, options.date_order)?;
    fields.extend(observed_at.map(|time| ("observed_at".into(), time)));
    let names = COLUMN_FIELDS.into_iter().chain(JSON_FIELDS);
    for name in names.clone() {
        let value = match record.take(&normalise_name(name)) {
            Value::Null => continue,
            Value::String(text) if text.is_empty() => continue,
            time if jsonl::TIME_FIELDS.contains(&name) => dates::read(name, &time, options.date_order)?,
            Value::Number(number) if NAME_FIELDS.contains(&name) => number.to_string().into(),
            Value::String(text) if NUMBER_FIELDS.contains(&name) => {
                text.trim().parse().map_or_else(|_| text.as_str().into(), Value::Number)
            }
            value => value,
        };
        fields.insert(name.into(), value);
    }
    if !["text", "value", "vector"].iter().any(|it| fields.contains_key(*it)) {
        return Ok(vec![NO_TEXT]);
    }
    let speaker = ["speaker", "sender"].into_iter().find(|name| record.get(name).is_string());
    if let Some(name) = speaker.filter(|_| !fields.contains_key("author")) {
        fields.insert("author".into(), record.take(name));
    }

    let mut others = record.into_fields();
    let mut parsed = fields::set_aside_unfit(names, &mut fields, &mut others);
    if !others.is_empty()
        && let Value::Object(meta) = fields.entry("meta").or_insert_with(|| Map::new().into())
    {
        others.into_iter().for_each(|(name, value)| fields::add_field(meta, name, value));
    }
    parsed.push(Value::from(fields).into());
    Ok(parsed)
}
