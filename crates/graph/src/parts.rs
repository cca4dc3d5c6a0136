//! Entities and relations, and the key, text and value of their memories.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use memoryd_protocol::{Digest, frame, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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

pub(crate) fn within_limit(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(limits::TEXT_BYTES));
    text
}

fn fields(key: String, text: String, value: &impl Serialize) -> Value {
    json!({"tier": "user", "key": key, "text": within_limit(text), "value": value})
}

impl Entity {
    pub fn key_of(name: &str) -> String {
        key("entity", &name)
    }

    /// Returns the fields of its memory, except for the collection.
    pub fn fields(&self) -> Value {
        fields(Self::key_of(&self.name), self.text(), self)
    }

    pub(crate) fn title(&self) -> String {
        format!("{} ({})", self.name, self.entity_type)
    }

    pub(crate) fn text(&self) -> String {
        [&[self.title()], &self.observations[..]].concat().join("\n")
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
        fields(self.key(), self.text(), self)
    }

    pub(crate) fn verb(&self) -> String {
        self.relation_type.replace('_', " ")
    }

    pub(crate) fn text(&self) -> String {
        format!("{} {} {}", self.from, self.verb(), self.to)
    }
}
