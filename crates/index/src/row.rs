//! What the index holds of one memory: every field but the large ones.

use memoryd_protocol::{
    DEFAULT_IMPORTANCE, Digest, Edge, FullKey, Id, Kind, Memory, Millis, Name, Novelty, Origin, Packed, Raw,
    Tier,
};
use serde::{Deserialize, Serialize};

use crate::SpaceId;
use crate::filter::{at_path, posting};

/// A larger `meta`, or value at an indexed path, stays in its record, and a filter on it costs a read.
pub(crate) const HELD_BYTES: usize = 512;

/// One version of one memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VersionRef {
    pub id: Id,
    pub tier: Tier,
    /// The commit that last wrote it. A record with another stamp has changed since it was picked.
    pub stamp: u64,
}

/// What a collection's bounds apply to: in the working and session tiers, one session of it.
pub type Scope = (Tier, Name, Option<Name>);

/// What sets a memory's deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Ttl,
    #[default]
    Retention,
    MaxAge,
}

/// What the engine has worked out about a memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookkeeping {
    pub stamp: u64,
    pub written_at: Millis,
    pub hidden_at: Option<Millis>,
    pub ending: Ending,
    /// Of its content, in the tiers that detect duplicates.
    pub content: Option<Digest>,
    /// Of the import line that it came from.
    pub source: Option<Digest>,
    /// Of the text that the daemon is to embed, if it is to.
    pub embeds: Option<Digest>,
    /// Whether embedding it takes too long to wait for.
    pub is_long: bool,
    /// The size of the caller's own vector, or 0.
    pub dimensions: u32,
    /// What it counts for against `max_bytes`.
    pub bytes: u32,
    /// Whether its collection is kept out of searches.
    pub is_unsearchable: bool,
    /// A discovery that has yet to be compared with the earlier ones.
    pub is_unjudged: bool,
    /// Whether a `due` event has been sent for its `due_at`.
    pub is_announced: bool,
}

/// A part of a memory that may be too large to keep in RAM.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Held {
    Missing,
    Here(#[serde(with = "as_bytes")] Packed),
    InRecord,
}

mod as_bytes {
    use memoryd_protocol::{Packed, frame};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &Packed, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(value.raw().bytes())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Packed, D::Error> {
        frame::from_bytes(<&[u8]>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Held {
    fn of(part: Option<Raw<'_>>) -> Self {
        match part {
            None => Self::Missing,
            Some(raw) if raw.bytes().len() > HELD_BYTES => Self::InRecord,
            Some(raw) => memoryd_protocol::Decode::decode(raw).map_or(Self::InRecord, Self::Here),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: Id,
    pub key: Option<Name>,
    pub tier: Tier,
    pub session: Option<Name>,
    pub collection: Name,
    pub origin: Option<Origin>,
    pub author: Option<Name>,
    pub agent: Option<Name>,
    pub observed_at: Millis,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub version: u64,
    pub novelty: Option<Novelty>,
    pub is_superseded: bool,
    pub books: Bookkeeping,
    pub kind: Kind,
    pub(crate) model: Option<Name>,
    pub(crate) meta: Held,
    pub(crate) pinned: Option<bool>,
    rare: Option<Box<Rare>>,
}

/// Fields that most memories lack, kept apart so that those do not pay for them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rare {
    pub category: Option<Name>,
    pub importance: Option<f64>,
    pub confidence: Option<f64>,
    pub expires_at: Option<Millis>,
    pub due_at: Option<Millis>,
    pub call: Option<Digest>,
    pub links: Vec<Edge>,
    /// What it has at the paths with a field index, where it has anything.
    pub indexed: Vec<(Name, Held)>,
}

static NOTHING_RARE: Rare = Rare {
    category: None,
    importance: None,
    confidence: None,
    expires_at: None,
    due_at: None,
    call: None,
    links: Vec::new(),
    indexed: Vec::new(),
};

impl Row {
    /// `memory` has its value, if one of `indexed_paths` leads into that.
    pub fn new(memory: &Memory, books: Bookkeeping, indexed_paths: &[Name]) -> Self {
        let content = &memory.content;
        let meta = content.meta.as_ref().map(|meta| meta.raw());
        let call_id = meta.and_then(|meta| meta.get("call_id")).filter(|_| memory.session.is_some());
        let indexed = indexed_paths.iter().map(|path| (path.clone(), Held::of(at_path(memory, path))));
        let rare = Rare {
            category: content.category.clone(),
            importance: content.importance,
            confidence: content.confidence,
            expires_at: content.expires_at,
            due_at: content.due_at,
            call: call_id
                .and_then(|id| posting("", id))
                .map(|id| Digest::of(&(memory.tier, &memory.session, id))),
            links: memory.edges().to_vec(),
            indexed: indexed.filter(|(_, held)| *held != Held::Missing).collect(),
        };
        Self {
            id: memory.id,
            key: memory.key.clone(),
            tier: memory.tier,
            session: memory.session.clone(),
            collection: memory.collection.clone(),
            origin: content.origin,
            author: content.author.clone(),
            agent: memory.agent.clone(),
            observed_at: memory.observed_at,
            created_at: memory.created_at,
            updated_at: memory.updated_at,
            version: memory.version,
            novelty: memory.novelty,
            is_superseded: memory.superseded == Some(true),
            books,
            kind: memory.kind,
            model: content.model.clone(),
            meta: Held::of(meta),
            pinned: content.pinned,
            rare: (rare != NOTHING_RARE).then(|| Box::new(rare)),
        }
    }

    pub(crate) fn rare(&self) -> &Rare {
        self.rare.as_deref().unwrap_or(&NOTHING_RARE)
    }

    pub fn version_ref(&self) -> VersionRef {
        VersionRef { id: self.id, tier: self.tier, stamp: self.books.stamp }
    }

    pub fn position(&self) -> (Millis, Id) {
        (self.observed_at, self.id)
    }

    pub fn full_key(&self) -> Option<FullKey> {
        Some(FullKey::new(self.tier, self.session.as_ref(), &self.collection, self.key.as_ref()?))
    }

    pub fn scope(&self) -> Scope {
        (self.tier, self.collection.clone(), self.session.clone().filter(|_| self.tier.is_per_session()))
    }

    pub fn is_visible(&self, now: Millis) -> bool {
        self.books.hidden_at.is_none_or(|hidden_at| now < hidden_at)
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned == Some(true)
    }

    pub fn importance(&self) -> f64 {
        self.rare().importance.unwrap_or(DEFAULT_IMPORTANCE)
    }

    pub fn due_at(&self) -> Option<Millis> {
        self.rare().due_at
    }

    /// The same for a tool call and its result.
    pub fn call(&self) -> Option<Digest> {
        self.rare().call
    }

    pub fn links(&self) -> &[Edge] {
        &self.rare().links
    }

    /// The space of the vector that the caller brought.
    pub fn own_space(&self) -> Option<SpaceId> {
        Some(SpaceId { model: self.model.clone()?, dimensions: self.books.dimensions as usize })
    }
}
