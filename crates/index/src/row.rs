//! The index's copy of one memory, which has every field except the large ones.

use std::sync::Arc;

use memoryd_protocol::{
    DEFAULT_IMPORTANCE, DETECTED_IN, Digest, Edge, FullKey, Id, Kind, Memory, Millis, Name, NoteOrigin,
    Novelty, Origin, Tier,
};
use serde::{Deserialize, Serialize};

use crate::cached_value::{CachedValue, index_key};
use crate::{SpaceId, at_path};

/// One version of one memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VersionRef {
    pub id: Id,
    pub tier: Tier,
    /// The revision of the commit that last wrote the memory. A record with another revision has changed
    /// since this reference was made.
    pub revision: u64,
}

/// The unit that a collection's bounds apply to: the whole collection, or one session of it in the working
/// and session tiers.
pub type Scope = (Tier, Name, Option<Name>);

/// A memory's position in time order.
pub type TimePosition = (Millis, Id);

/// The rule that sets a memory's deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExpiryCause {
    Ttl,
    #[default]
    Retention,
    MaxAge,
}

/// The facts that the engine derives from a memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DerivedFields {
    pub revision: u64,
    pub written_at: Millis,
    pub hidden_at: Option<Millis>,
    pub expiry_cause: ExpiryCause,
    /// The digest of the content, in the tiers that detect duplicates.
    pub content: Option<Digest>,
    /// The digest of the import line that the memory came from.
    pub source: Option<Digest>,
    /// The digest of the text that the daemon should embed, if there is one.
    pub embeds: Option<Digest>,
    /// Whether embedding the text takes too long for a request to wait.
    pub is_long: bool,
    /// The number of dimensions of the caller's own vector, or 0 if there is none.
    pub dimensions: u32,
    /// The size that counts towards `max_bytes`.
    pub bytes: u32,
    /// Whether its collection is kept out of searches.
    pub is_unsearchable: bool,
    /// Whether it is a discovery that has not yet been compared with the earlier ones.
    pub needs_novelty_check: bool,
    /// Whether a `due` event has been sent for its `due_at`.
    pub is_due_event_sent: bool,
}

#[derive(Clone, Debug, PartialEq)]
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
    pub derived: DerivedFields,
    pub kind: Kind,
    pub(crate) model: Option<Name>,
    pub(crate) meta: CachedValue,
    pub(crate) pinned: Option<bool>,
    pub(crate) rare: Option<Arc<RareFields>>,
}

/// The fields that most memories lack. They are kept apart, so that those memories use no RAM for them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RareFields {
    pub category: Option<Name>,
    pub importance: Option<f64>,
    pub confidence: Option<f64>,
    pub expires_at: Option<Millis>,
    pub due_at: Option<Millis>,
    pub edited_at: Option<Millis>,
    pub call: Option<Digest>,
    pub links: Vec<Edge>,
    pub note: Option<Box<NoteOrigin>>,
    /// The memory's values at the paths that have a field index. Missing values are left out.
    pub indexed: Vec<(Name, CachedValue)>,
}

impl RareFields {
    pub fn has_link(&self, r#type: &str, to: Id) -> bool {
        self.links.iter().any(|edge| edge.to == to && &*edge.r#type == r#type)
    }
}

pub(crate) static NO_RARE_FIELDS: RareFields = RareFields {
    category: None,
    importance: None,
    confidence: None,
    expires_at: None,
    due_at: None,
    edited_at: None,
    call: None,
    links: Vec::new(),
    note: None,
    indexed: Vec::new(),
};

impl Row {
    /// `memory` must include its value if one of `indexed_paths` leads into the value.
    pub fn new(memory: &Memory, derived: DerivedFields, indexed_paths: &[Name]) -> Self {
        let content = &memory.content;
        let meta = content.meta.as_ref().map(|meta| meta.raw());
        let call_id = meta.and_then(|meta| meta.get("call_id")).filter(|_| memory.session.is_some());
        let indexed = indexed_paths.iter().map(|path| (path.clone(), CachedValue::of(at_path(memory, path))));
        let rare = RareFields {
            category: content.category.clone(),
            importance: content.importance,
            confidence: content.confidence,
            expires_at: content.expires_at,
            due_at: content.due_at,
            edited_at: memory.edited_at,
            call: call_id
                .and_then(|id| index_key("", id))
                .map(|id| Digest::of(&(memory.tier, &memory.session, id))),
            links: memory.edges().to_vec(),
            note: memory.note_origin().map(Box::new),
            indexed: indexed.filter(|(_, cached)| *cached != CachedValue::Missing).collect(),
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
            derived,
            kind: memory.kind,
            model: content.model.clone(),
            meta: CachedValue::of(meta),
            pinned: content.pinned,
            rare: (rare != NO_RARE_FIELDS).then(|| Arc::new(rare)),
        }
    }

    pub(crate) fn rare(&self) -> &RareFields {
        self.rare.as_deref().unwrap_or(&NO_RARE_FIELDS)
    }

    pub fn version_ref(&self) -> VersionRef {
        VersionRef { id: self.id, tier: self.tier, revision: self.derived.revision }
    }

    pub fn position(&self) -> TimePosition {
        (self.observed_at, self.id)
    }

    pub fn full_key(&self) -> Option<FullKey> {
        Some(FullKey::new(self.tier, self.session.as_ref(), &self.collection, self.key.as_ref()?))
    }

    pub fn scope(&self) -> Scope {
        (self.tier, self.collection.clone(), self.session.clone().filter(|_| self.tier.is_per_session()))
    }

    pub fn is_visible(&self, now: Millis) -> bool {
        self.derived.hidden_at.is_none_or(|hidden_at| now < hidden_at)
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

    /// Returns the digest that a tool call shares with its result.
    pub fn call(&self) -> Option<Digest> {
        self.rare().call
    }

    pub fn links(&self) -> &[Edge] {
        &self.rare().links
    }

    /// Returns where the memory came from, if that is a file of notes.
    pub fn note(&self) -> Option<&NoteOrigin> {
        self.rare().note.as_deref()
    }

    /// Returns the digests by which an import would recognise the memory.
    pub fn import_digests(&self) -> impl Iterator<Item = Digest> {
        let of_note = self.note().map(|NoteOrigin { file, fingerprint, .. }| {
            [NoteOrigin::digest_in_file(file, *fingerprint), fingerprint.digest_of_text()]
        });
        self.derived.source.into_iter().chain(of_note.into_iter().flatten())
    }

    pub fn has_link(&self, r#type: &str, to: Id) -> bool {
        self.rare().has_link(r#type, to)
    }

    /// Whether this is a finding that is deleted together with the turns for which `is_deleted` holds.
    ///
    /// A finding that someone has pinned or changed is their own, and no longer depends on its turns.
    pub fn is_deleted_with(&self, is_deleted: impl Fn(Id) -> bool) -> bool {
        let mut turns = self.links().iter().filter(|edge| &*edge.r#type == DETECTED_IN).peekable();
        let is_untouched = self.version == 1 && !self.is_pinned();
        is_untouched && turns.peek().is_some() && turns.all(|edge| is_deleted(edge.to))
    }

    /// Returns the space of the vector that the caller supplied.
    pub fn own_space(&self) -> Option<SpaceId> {
        Some(SpaceId { model: self.model.clone()?, dimensions: self.derived.dimensions as usize })
    }
}
