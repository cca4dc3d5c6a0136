//! What the index holds of one memory: every field but the large ones.

use memoryd_protocol::{Digest, FullKey, Id, Kind, Memory, Meta, Millis, Name, Origin, Tier};

use crate::SpaceId;

/// A larger `meta` stays in its record, and a filter on it costs a read.
const META_BYTES: usize = 512;

/// One version of one memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pick {
    pub id: Id,
    pub tier: Tier,
    /// The commit that last wrote it. A record with another stamp has changed since it was picked.
    pub stamp: u64,
}

/// What the engine has worked out about a memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bookkeeping {
    pub stamp: u64,
    /// When its TTL or its tier's retention hides it.
    pub hidden_at: Option<Millis>,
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
}

#[derive(Clone, Debug)]
pub struct Row {
    pub id: Id,
    pub key: Option<Name>,
    pub tier: Tier,
    pub session: Option<Name>,
    pub collection: Name,
    pub observed_at: Millis,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub version: u64,
    pub books: Bookkeeping,
    pub(crate) kind: Kind,
    pub(crate) origin: Option<Origin>,
    pub(crate) author: Option<Name>,
    pub(crate) agent: Option<Name>,
    pub(crate) model: Option<Name>,
    pub(crate) meta: Option<Meta>,
    pub(crate) has_large_meta: bool,
    pub(crate) pinned: Option<bool>,
    rare: Option<Box<Rare>>,
}

/// Fields that most memories lack, kept apart so that those do not pay for them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rare {
    pub category: Option<Name>,
    pub importance: Option<f64>,
    pub confidence: Option<f64>,
    pub expires_at: Option<Millis>,
    pub due_at: Option<Millis>,
}

static NOTHING_RARE: Rare =
    Rare { category: None, importance: None, confidence: None, expires_at: None, due_at: None };

impl Row {
    pub fn new(memory: &Memory, books: Bookkeeping) -> Self {
        let content = &memory.content;
        let has_large_meta = content.meta.as_ref().is_some_and(|meta| meta.size() > META_BYTES);
        let rare = Rare {
            category: content.category.clone(),
            importance: content.importance,
            confidence: content.confidence,
            expires_at: content.expires_at,
            due_at: content.due_at,
        };
        Self {
            id: memory.id,
            key: memory.key.clone(),
            tier: memory.tier,
            session: memory.session.clone(),
            collection: memory.collection.clone(),
            observed_at: memory.observed_at,
            version: memory.version,
            books,
            kind: memory.kind,
            origin: content.origin,
            author: content.author.clone(),
            agent: memory.agent.clone(),
            model: content.model.clone(),
            meta: content.meta.clone().filter(|_| !has_large_meta),
            has_large_meta,
            pinned: content.pinned,
            created_at: memory.created_at,
            updated_at: memory.updated_at,
            rare: (rare != NOTHING_RARE).then(|| Box::new(rare)),
        }
    }

    pub(crate) fn rare(&self) -> &Rare {
        self.rare.as_deref().unwrap_or(&NOTHING_RARE)
    }

    pub fn pick(&self) -> Pick {
        Pick { id: self.id, tier: self.tier, stamp: self.books.stamp }
    }

    pub fn full_key(&self) -> Option<FullKey> {
        Some(FullKey::new(self.tier, self.session.as_ref(), &self.collection, self.key.as_ref()?))
    }

    pub fn is_visible(&self, now: Millis) -> bool {
        self.books.hidden_at.is_none_or(|hidden_at| now < hidden_at)
    }

    pub fn expires_at(&self) -> Option<Millis> {
        self.rare().expires_at
    }

    /// The space of the vector that the caller brought.
    pub fn own_space(&self) -> Option<SpaceId> {
        Some(SpaceId { model: self.model.clone()?, dimensions: self.books.dimensions as usize })
    }
}
