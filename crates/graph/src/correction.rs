//! Reads an entity or a relation back from its memory's text, after someone has corrected that text.

use memoryd_protocol::{Error, Memory, Packed, Result, limits};
use serde::{Deserialize, Serialize};

use crate::parts::{Entity, Relation, within_limit};

/// Each line is compared with at most this many observations that have several lines.
const MAX_MULTILINE: usize = 1000;

/// What one memory of a knowledge graph holds.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Part {
    Entity(Entity),
    Relation(Relation),
}

impl Part {
    /// Whether a memory with this key may be a part. It spares other memories the decoding of their value.
    pub fn may_have_key(key: &str) -> bool {
        key.starts_with("entity/") || key.starts_with("relation/")
    }

    /// Returns `None` unless the memory has a part as its value, and that part's key.
    pub fn of(memory: &Memory) -> Option<Self> {
        let key = memory.key.as_deref().filter(|key| Self::may_have_key(key))?;
        memory.content.value.as_ref()?.to().ok().filter(|part: &Self| part.key() == key)
    }

    pub fn key(&self) -> String {
        match self {
            Self::Entity(entity) => Entity::key_of(&entity.name),
            Self::Relation(relation) => relation.key(),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Entity(entity) => entity.text(),
            Self::Relation(relation) => relation.text(),
        }
    }

    /// Gives `memory` this part's key, text and value.
    pub fn write_to(&self, memory: &mut Memory) -> Result<()> {
        memory.key = Some(self.key().into());
        memory.content.text = Some(within_limit(self.text()));
        memory.content.value = Some(Packed::new(self)?);
        Ok(())
    }

    /// Returns the part that `text` describes, where `text` is an edit of this part's own text.
    pub fn corrected(&self, text: &str) -> Result<Self> {
        let old_text = self.text();
        match self {
            _ if text == within_limit(old_text.clone()) => Ok(self.clone()),
            _ if old_text.len() > limits::TEXT_BYTES => {
                Err(Error::invalid("`text` holds only the start of this entity; correct its `value` instead"))
            }
            Self::Entity(entity) => Ok(Self::Entity(entity.corrected(text))),
            Self::Relation(relation) => {
                relation.corrected(text.trim()).map(Self::Relation).ok_or_else(|| {
                    Error::invalid(
                        "`text` must name this relation's two entities with the verb between them; \
                     change the verb apart from the names, or correct its `value`",
                    )
                })
            }
        }
    }
}

/// Removes `lines` from the start of `text`, if they are whole lines there.
fn strip_lines<'a>(text: &'a str, lines: &str) -> Option<&'a str> {
    let rest = text.strip_prefix(lines)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('\n') }
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

impl Entity {
    /// Reads the name and type from a changed first line. Returns `None` if the line is an observation.
    fn title_in<'a>(&'a self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let line = first_line(text).0.trim().strip_suffix(')')?;
        let new_type = line.strip_prefix(&format!("{} (", self.name)).map(|it| (&*self.name, it));
        let new_name =
            line.strip_suffix(&format!(" ({}", self.entity_type)).map(|it| (it, &*self.entity_type));
        // An observation can end in brackets too, so both may change only if no line has gone.
        let has_every_line = text.lines().count() >= self.text().lines().count();
        new_name.or(new_type).or(line.rsplit_once(" (").filter(|_| has_every_line))
    }

    fn corrected(&self, text: &str) -> Self {
        let own_title = (&*self.name, &*self.entity_type);
        let ((name, entity_type), mut rest) = match (strip_lines(text, &self.title()), self.title_in(text)) {
            (Some(rest), _) => (own_title, rest),
            (None, Some(title)) => (title, first_line(text).1),
            (None, None) => (own_title, text),
        };
        // An unchanged observation of several lines stays one observation.
        let multiline: Vec<_> =
            self.observations.iter().filter(|it| it.contains('\n')).take(MAX_MULTILINE).collect();
        let mut observations = Vec::new();
        while !rest.is_empty() {
            let unchanged = multiline.iter().find_map(|it| Some((it.as_str(), strip_lines(rest, it)?)));
            let (line, after) = first_line(rest);
            let (observation, after) = unchanged.unwrap_or((line.trim_end_matches('\r'), after));
            if !observation.trim().is_empty() {
                observations.push(observation.to_owned());
            }
            rest = after;
        }
        Self { name: name.into(), entity_type: entity_type.into(), observations }
    }
}

impl Relation {
    fn corrected(&self, text: &str) -> Option<Self> {
        let verb = self.verb();
        let between_names = text
            .strip_prefix(&format!("{} ", self.from))
            .and_then(|rest| rest.strip_suffix(&format!(" {}", self.to)))
            .map(str::trim)
            .filter(|new_verb| !new_verb.is_empty());
        let spaced = format!(" {verb} ");
        let around_verb = (text.strip_prefix(&format!("{}{spaced}", self.from)).map(|to| (&*self.from, to)))
            .or_else(|| text.rsplit_once(&spaced));
        // Words that are added beside the verb belong to it, as "no longer" does, unless they look like a name.
        let adds_name =
            |new: &&str| new.replacen(&verb, "", 1).contains(|c: char| c.is_uppercase() || c.is_numeric());
        match (between_names.filter(|new| around_verb.is_none() || !adds_name(new)), around_verb) {
            (Some(new), _) => {
                let has_spaces = self.relation_type.contains(' ');
                Some(Self {
                    relation_type: if has_spaces { new.into() } else { new.replace(' ', "_") },
                    ..self.clone()
                })
            }
            (None, names) => names.map(|(from, to)| Self {
                from: from.trim().into(),
                to: to.trim().into(),
                ..self.clone()
            }),
        }
    }
}
