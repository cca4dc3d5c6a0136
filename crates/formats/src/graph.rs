//! Reads the reference MCP server's knowledge graph file.

use std::collections::HashMap;
use std::io::BufRead;

use anyhow::{Context, Result, bail};
use memoryd_graph::{Entity, Part, Relation};
use serde_json::{Map, Value};

use crate::fields::add_field;
use crate::options::DateOrder;
use crate::parsed::{Parsed, ParsedRecords};
use crate::position::Position;
use crate::records::{self, Record};

pub const COLLECTION: &str = "graph";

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
