//! Reads the reference MCP server's knowledge graph file, and maps its entities and relations to memories.
//!
//! Each entity or relation is one memory. The memory's value holds it, and the memory's text lets `recall`
//! find it.

use std::collections::HashMap;
use std::io::Read;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use memoryd_protocol::{Digest, frame, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::parsed::{Parsed, ParsedRecords};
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
    /// A repeated entity, whose observations were added to the first entity with that name.
    Merged,
}

fn part(mut record: Record) -> Result<Part> {
    let (is_entity, is_relation) = (record.has("entitytype"), record.has("relationtype"));
    let observations: Option<Vec<String>> = serde_json::from_value(record.take("observations"))
        .ok()
        .context("`observations` must be a list of texts")?;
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

pub(crate) fn read(file: impl Read) -> Result<ParsedRecords<'static>> {
    let mut parts = Vec::new();
    let mut first_by_name = HashMap::new();
    for record in records::read(file)? {
        let (position, record) = record?;
        let mut part = part(record).context(position)?;
        if let Part::Entity(entity) = &part
            && let index = *first_by_name.entry(entity.name.clone()).or_insert(parts.len())
            && let Some((_, Part::Entity(first))) = parts.get_mut(index)
        {
            first.observe(entity.observations.clone());
            part = Part::Merged;
        }
        parts.push((position, part));
    }
    Ok(Box::new(parts.into_iter().map(|(position, part)| {
        let parsed = match part {
            Part::Entity(entity) => entity.fields().into(),
            Part::Relation(relation) => relation.fields().into(),
            Part::Merged => Parsed::Skipped("merged with an entity of the same name"),
        };
        Ok((position, parsed))
    })))
}
