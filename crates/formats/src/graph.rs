//! Reads the reference MCP server's knowledge graph file, and maps its entities and relations to memories.
//!
//! Each entity or relation is one memory. The memory's value holds it, and the memory's text lets `recall`
//! find it.

use std::collections::HashMap;
use std::io::BufRead;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use memoryd_protocol::{Digest, frame, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::fields::add_field;
use crate::options::DateOrder;
use crate::parsed::{Parsed, ParsedRecords};
use crate::position::Position;
use crate::records::{self, Record};

pub const COLLECTION: &str = "graph";

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub struct Entity {
    /// The entity's name. No two entities share a name.
    pub name: String,
    /// What kind of thing it is, such as person or project.
    pub entity_type: String,
    /// Facts about it, one in each text.
    pub observations: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub struct Relation {
    /// The entity that it starts from.
    pub from: String,
    /// The entity that it leads to.
    pub to: String,
    /// A verb in the active voice, such as works_at.
    pub relation_type: String,
}

/// The key is a digest, because names may be longer than the limit for keys.
fn key(kind: &str, identity: &impl Serialize) -> String {
    format!("{kind}/{}", BASE64_URL_SAFE_NO_PAD.encode(frame::to_bytes(&Digest::of(identity))))
}

fn fields(key: String, mut text: String, value: &impl Serialize) -> Value {
    text.truncate(text.floor_char_boundary(limits::TEXT_BYTES));
    json!({"tier": "user", "key": key, "text": text, "value": value})
}

impl Entity {
    pub fn key_of(name: &str) -> String {
        key("entity", &name)
    }

    /// Returns the fields of its memory, except for the collection.
    pub fn fields(&self) -> Value {
        let title = format!("{} ({})", self.name, self.entity_type);
        fields(Self::key_of(&self.name), [&[title], &self.observations[..]].concat().join("\n"), self)
    }

    /// Adds the observations that the entity does not have yet, and returns them.
    pub fn observe(&mut self, mut observations: Vec<String>) -> Vec<String> {
        observations.retain(|it| !self.observations.contains(it));
        self.observations.extend_from_slice(&observations);
        observations
    }
}

impl Relation {
    pub fn key(&self) -> String {
        key("relation", self)
    }

    /// Returns the fields of its memory, except for the collection.
    pub fn fields(&self) -> Value {
        fields(
            self.key(),
            format!("{} {} {}", self.from, self.relation_type.replace('_', " "), self.to),
            self,
        )
    }
}

enum Part {
    Entity(Entity),
    Relation(Relation),
}

/// An entity or a relation, with the fields that some servers add to it.
struct Line {
    part: Part,
    created_at: Option<Value>,
    updated_at: Option<Value>,
    others: Map<String, Value>,
}

fn take_part(record: &mut Record) -> Result<Part> {
    let (is_entity, is_relation) = (record.has("entitytype"), record.has("relationtype"));
    if record
        .get("type")
        .as_str()
        .is_some_and(|it| ["entity", "relation"].contains(&&*it.trim().to_lowercase()))
    {
        record.take("type");
    }
    let observations = if is_entity { record.take("observations") } else { Value::Null };
    let observations: Option<Vec<String>> =
        serde_json::from_value(observations).ok().context("`observations` must be a list of texts")?;
    let mut text = |name: &str| match record.has(name) {
        true => Ok(record.text(name)?.unwrap_or_default()),
        false => bail!("`{name}` is missing"),
    };
    Ok(if is_entity {
        let observations = observations.unwrap_or_default();
        Part::Entity(Entity { name: text("name")?, entity_type: text("entitytype")?, observations })
    } else if is_relation {
        Part::Relation(Relation {
            from: text("from")?,
            to: text("to")?,
            relation_type: text("relationtype")?,
        })
    } else {
        bail!("it has neither an `entityType` nor a `relationType`")
    })
}

impl Line {
    fn read(mut record: Record, order: Option<DateOrder>) -> Result<Self> {
        Ok(Self {
            part: take_part(&mut record)?,
            created_at: record.take_time(&["createdat", "timestamp"], order)?,
            updated_at: record.take_time(&["updatedat", "lastmodified"], order)?,
            others: record.into_fields(),
        })
    }

    /// Adds a later line about the same entity.
    fn merge(&mut self, later: Self) {
        if let (Part::Entity(first), Part::Entity(entity)) = (&mut self.part, later.part) {
            first.observe(entity.observations);
            if entity.entity_type != first.entity_type {
                add_field(&mut self.others, "entityType".into(), entity.entity_type.into());
            }
        }
        self.updated_at = later.updated_at.or(self.updated_at.take());
        later.others.into_iter().for_each(|(name, value)| add_field(&mut self.others, name, value));
    }

    fn into_parsed(self) -> Parsed {
        let mut fields = match self.part {
            Part::Entity(entity) => entity.fields(),
            Part::Relation(relation) => relation.fields(),
        };
        fields["created_at"] = self.created_at.into();
        fields["updated_at"] = self.updated_at.into();
        fields["meta"] = Some(self.others).filter(|others| !others.is_empty()).into();
        fields.into()
    }
}

pub(crate) fn read(file: impl BufRead, order: Option<DateOrder>) -> Result<ParsedRecords<'static>> {
    // A line is `None` once it is merged into the first one with its entity's name.
    let mut lines = Vec::<Result<(Position, Option<Line>)>>::new();
    let mut first_by_name = HashMap::new();
    for record in records::read(file)? {
        let (position, line) =
            match record.and_then(|(at, record)| Ok((at, Line::read(record, order).context(at)?))) {
                Ok(line) => line,
                Err(error) if error.is::<Position>() => {
                    lines.push(Err(error));
                    continue;
                }
                Err(error) => return Err(error),
            };
        if let Part::Entity(entity) = &line.part
            && let index = *first_by_name.entry(entity.name.clone()).or_insert(lines.len())
            && let Some(Ok((_, Some(first)))) = lines.get_mut(index)
        {
            first.merge(line);
            lines.push(Ok((position, None)));
        } else {
            lines.push(Ok((position, Some(line))));
        }
    }
    Ok(Box::new(lines.into_iter().map(|line| {
        let (position, line) = line?;
        Ok((
            position,
            line.map_or(Parsed::Skipped("merged with an entity of the same name"), Line::into_parsed),
        ))
    })))
}
