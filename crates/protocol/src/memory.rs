//! A memory, and the ways to name one.

use crate::{
    Code, Digest, Error, Id, Member, Meta, Millis, Name, Packed, Result, Vector, arguments, limits, reply,
    text_enum,
};

pub const DEFAULT_COLLECTION: &str = "default";
pub const DEFAULT_IMPORTANCE: f64 = 0.5;
pub const DEFAULT_CONFIDENCE: f64 = 1.0;

text_enum! {
    pub enum Tier {
        Working = "working",
        Session = "session",
        Discovery = "discovery",
        User = "user",
    }
}

impl Tier {
    /// Returns whether the tier's memories belong to a session. In the other tiers, `session` only records
    /// where a memory came from.
    pub fn is_per_session(self) -> bool {
        matches!(self, Self::Working | Self::Session)
    }

    pub fn default_kind(self) -> Kind {
        match self {
            Self::Working => Kind::Working,
            Self::Session => Kind::Episodic,
            Self::Discovery | Self::User => Kind::Semantic,
        }
    }
}

text_enum! {
    pub enum Kind {
        Episodic = "episodic",
        Semantic = "semantic",
        Prospective = "prospective",
        Procedural = "procedural",
        Working = "working",
    }
}

text_enum! {
    pub enum Origin {
        Observation = "observation",
        Intention = "intention",
    }
}

text_enum! {
    pub enum Novelty {
        Novel = "novel",
        Known = "known",
    }
}

arguments! {
    /// A memory's location, as a caller gives it.
    #[derive(Default)]
    pub struct Place {
        pub key: Option<Name>,
        pub tier: Option<Tier>,
        pub session: Option<Name>,
        pub collection: Option<Name>,
    }
}

/// A key with its tier, session and collection, which together are unique within a user.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FullKey {
    pub tier: Tier,
    pub session: Option<Name>,
    pub collection: Name,
    pub key: Name,
}

impl FullKey {
    pub fn new(tier: Tier, session: Option<&Name>, collection: &Name, key: &Name) -> Self {
        let session = session.filter(|_| tier.is_per_session()).cloned();
        Self { tier, session, collection: collection.clone(), key: key.clone() }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&(self.tier, &self.session, &self.collection, &self.key))
    }
}

impl Place {
    pub fn tier(&self) -> Tier {
        self.tier.unwrap_or(if self.session.is_some() { Tier::Session } else { Tier::User })
    }

    pub fn collection(&self) -> Name {
        self.collection.clone().unwrap_or_else(|| DEFAULT_COLLECTION.into())
    }

    pub fn full_key(&self) -> Option<FullKey> {
        Some(FullKey::new(self.tier(), self.session.as_ref(), &self.collection(), self.key.as_ref()?))
    }

    pub fn check(&self) -> Result<()> {
        if self.tier().is_per_session() && self.session.is_none() {
            return Err(Error::invalid(format!("`session` is required in the {} tier", self.tier())));
        }
        Ok(())
    }
}

arguments! {
    /// One memory, by its id or by its key.
    #[derive(Default)]
    pub struct Address {
        /// Any text is accepted. Text that is not an id matches no memory.
        pub id: Option<Name>,
        ..place: Place,
    }
}

impl Address {
    pub fn id(id: impl Into<Name>) -> Self {
        Self { id: Some(id.into()), place: Place::default() }
    }

    /// Addresses a key in the user tier's default collection.
    pub fn key(key: impl Into<Name>) -> Self {
        Self { id: None, place: Place { key: Some(key.into()), ..Place::default() } }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match (&self.id, &self.place.key) {
            (None, None) => Err(Error::invalid("`id` or `key` is required")),
            (None, Some(_)) => self.place.check(),
            (Some(_), _) if self.place == Place::default() => Ok(()),
            (Some(_), _) => {
                Err(Error::invalid("`id` cannot be combined with `key`, `tier`, `session` or `collection`"))
            }
        }
    }
}

arguments! {
    /// The fields that are the same in a write and in a stored memory.
    #[derive(Default)]
    pub struct Content {
        pub origin: Option<Origin>,
        pub author: Option<Name>,
        pub text: Option<String>,
        pub value: Option<Packed>,
        pub meta: Option<Meta>,
        pub category: Option<Name>,
        pub vector: Option<Vector>,
        pub model: Option<Name>,
        /// False keeps the daemon from embedding `text`.
        pub embed: Option<bool>,
        pub importance: Option<f64>,
        pub confidence: Option<f64>,
        pub pinned: Option<bool>,
        pub expires_at: Option<Millis>,
        pub due_at: Option<Millis>,
    }
}

impl Content {
    /// Returns the text, unless it is missing or blank.
    pub fn searchable_text(&self) -> Option<&str> {
        self.text.as_deref().filter(|text| !text.trim().is_empty())
    }

    /// Returns the number of bytes that count against the size limit of a memory.
    pub fn size(&self) -> usize {
        self.text.as_ref().map_or(0, String::len)
            + self.value.as_ref().map_or(0, Packed::size)
            + self.meta.as_ref().map_or(0, |meta| meta.size())
            + self.vector.as_ref().map_or(0, Vector::size)
    }

    /// Checks the rules that a complete memory must meet.
    pub fn check(&self) -> Result<()> {
        for (name, share) in [("importance", self.importance), ("confidence", self.confidence)] {
            if share.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
                return Err(Error::invalid("must be from 0 to 1").in_field(name));
            }
        }
        if self.searchable_text().is_none() && self.value.is_none() && self.vector.is_none() {
            return Err(Error::new(Code::UnstorableMemory, "a memory needs a `text`, `value` or `vector`"));
        }
        check_vector_has_model(&self.vector, &self.model)?;
        let size = self.size();
        let limit = limits::MEMORY_BYTES;
        if size > limit {
            return Err(Error::too_large(format!("the memory is {size} bytes; the limit is {limit}")));
        }
        Ok(())
    }
}

pub(crate) fn check_vector_has_model(vector: &Option<Vector>, model: &Option<Name>) -> Result<()> {
    match (vector, model) {
        (Some(_), None) => {
            Err(Error::invalid("`model` is required with `vector`: name the model that made it"))
        }
        (None, Some(_)) => Err(Error::invalid("`model` is given without a `vector`; give both or neither")),
        _ => Ok(()),
    }
}

arguments! {
    /// A link, as it is stored in the memory that it starts from.
    pub struct Edge {
        pub r#type: Name,
        pub to: Id,
    }
}

reply! {
    pub struct Memory {
        pub id: Id,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub key: Option<Name>,
        pub tier: Tier,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub session: Option<Name>,
        pub collection: Name,
        pub kind: Kind,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub agent: Option<Name>,
        pub observed_at: Millis,
        pub created_at: Millis,
        pub updated_at: Millis,
        /// When the text or value was last rewritten, unless that write gave `observed_at`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub edited_at: Option<Millis>,
        pub version: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub novelty: Option<Novelty>,
        /// This is true if the memory is outdated, which keeps it out of recall and context.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub superseded: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub links: Option<Vec<Edge>>,
        ..content: Content,
    }
}

impl Memory {
    /// Returns the date of what the memory now says.
    pub fn stated_at(&self) -> Millis {
        self.edited_at.unwrap_or(self.observed_at)
    }

    /// Returns an upper bound on the memory's size in a reply.
    pub fn wire_size(&self) -> usize {
        let content = &self.content;
        let names =
            [&self.key, &self.session, &self.agent, &content.author, &content.category, &content.model];
        let names: usize = names.into_iter().flatten().map(|name| name.len()).sum();
        let links: usize = self.edges().iter().map(|edge| edge.r#type.len() + 48).sum();
        content.size() + names + links + self.collection.len() + 512
    }

    pub fn edges(&self) -> &[Edge] {
        self.links.as_deref().unwrap_or_default()
    }

    /// Keeps the links that pass `is_kept`, and returns how many were removed.
    pub fn retain_edges(&mut self, is_kept: impl FnMut(&Edge) -> bool) -> usize {
        let before = self.edges().len();
        self.links = self.links.take().map(|links| links.into_iter().filter(is_kept).collect::<Vec<_>>());
        self.links.take_if(|links| links.is_empty());
        before - self.edges().len()
    }

    pub fn full_key(&self) -> Option<FullKey> {
        Some(FullKey::new(self.tier, self.session.as_ref(), &self.collection, self.key.as_ref()?))
    }
}
