//! The operations that change memories, and their replies.

use serde::Serialize;

use crate::checks::check_count;
use crate::encoding::to_bytes;
use crate::{
    Address, Content, Decode, Digest, Edge, Entries, Error, Hit, Id, Kind, Member, Millis, Name, Novelty,
    Place, Raw, Result, Selection, Token, Unset, arguments, limits, reply,
};

/// The most memories that the reply to a `put` lists.
const MAX_SIMILAR: usize = 100;

arguments! {
    /// The fields of a memory that a caller may set.
    #[derive(Default)]
    pub struct Fields {
        pub kind: Option<Kind>,
        pub observed_at: Option<Millis>,
        pub ttl_ms: Option<u64>,
        ..place: Place,
        ..content: Content,
    }
}

impl Fields {
    fn check_deadline(&self) -> Result<()> {
        match (self.ttl_ms, self.content.expires_at) {
            (Some(0), _) => Err(Error::invalid("`ttl_ms` must be 1 or more; leave it out for no expiry")),
            (Some(_), Some(_)) => Err(Error::invalid("`ttl_ms` and `expires_at` cannot both be given")),
            _ => Ok(()),
        }
    }

    fn check_whole(&self) -> Result<()> {
        self.check_deadline()?;
        self.place.check()?;
        self.content.check()
    }
}

arguments! {
    #[derive(Default)]
    pub struct Put checked by Put::check {
        /// The version that the memory must have. 0 means that the key must be unused.
        pub if_version: Option<u64>,
        /// The ids of memories that this one makes outdated.
        pub supersedes: Option<Vec<Name>>,
        /// How many of the nearest earlier memories of its tier and collection the reply lists.
        pub similar: Option<u64>,
        pub request_key: Option<Name>,
        ..fields: Fields,
    }
}

impl Put {
    /// Creates a `put` of a fact in the user tier.
    pub fn text(text: impl Into<String>) -> Self {
        let content = Content { text: Some(text.into()), ..Content::default() };
        Self { fields: Fields { content, ..Fields::default() }, ..Self::default() }
    }

    pub fn wants_similar(&self) -> bool {
        self.similar.is_some_and(|count| count > 0)
    }

    fn check(&self) -> Result<()> {
        if self.if_version.is_some_and(|version| version > 0) && self.fields.place.key.is_none() {
            return Err(Error::invalid("`if_version` needs a `key`, to say which memory has that version"));
        }
        check_count("similar", self.similar.filter(|&count| count > 0), MAX_SIMILAR)?;
        self.fields.check_whole()
    }
}

/// The fields that an `update` sets.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Set(pub Fields);

impl Decode for Set {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        let fields = Fields::decode(raw)?;
        // Elsewhere nil leaves a field out. Here the caller means to clear the field, so ignoring nil would
        // hide a mistake.
        let nil =
            raw.entries().find(|(name, value)| value.token() == Token::Nil && name.as_str() != Some("value"));
        if let Some((name, _)) = nil {
            let error = Error::invalid("cannot be nil; to clear it, name it in `unset`");
            return Err(error.in_field(name.as_str().unwrap_or_default()));
        }
        fields.check_deadline()?;
        Ok(Self(fields))
    }
}

arguments! {
    #[derive(Default)]
    pub struct Update checked by Update::check {
        pub set: Option<Set>,
        pub unset: Option<Vec<Unset>>,
        pub if_version: Option<u64>,
        pub request_key: Option<Name>,
        ..address: Address,
    }
}

impl Update {
    fn check(&self) -> Result<()> {
        self.address.check()?;
        if self.set.is_none() && self.unset.is_none() {
            return Err(Error::invalid("`set` or `unset` is required"));
        }
        if let (Some(set), Some(unset)) = (&self.set, &self.unset) {
            let set = to_bytes(set);
            let both = |field: &&Unset| unset.contains(field) && Raw(&set).get(field.as_str()).is_some();
            if let Some(field) = Unset::ALL.iter().find(both) {
                return Err(Error::invalid(format!("`{field}` is in both `set` and `unset`")));
            }
        }
        Ok(())
    }
}

arguments! {
    #[derive(Default)]
    pub struct Delete checked by Delete::check {
        pub if_version: Option<u64>,
        pub request_key: Option<Name>,
        ..address: Address,
    }
}

impl Delete {
    fn check(&self) -> Result<()> {
        self.address.check()
    }
}

/// One operation of a batch.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "op", content = "args", rename_all = "lowercase")]
pub enum Step {
    Put(Put),
    Update(Update),
    Delete(Delete),
}

impl Step {
    pub fn request_key(&self) -> Option<&Name> {
        match self {
            Self::Put(put) => put.request_key.as_ref(),
            Self::Update(update) => update.request_key.as_ref(),
            Self::Delete(delete) => delete.request_key.as_ref(),
        }
    }
}

impl Decode for Step {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        let mut entries = Entries::of(raw)?;
        let step = match &*entries.take::<Name>("op")? {
            "put" => Self::Put(entries.take("args")?),
            "update" => Self::Update(entries.take("args")?),
            "delete" => Self::Delete(entries.take("args")?),
            _ => return Err(Error::invalid("`op` must be put, update or delete in a batch")),
        };
        entries.refuse_unknown()?;
        if step.request_key().is_some() {
            return Err(Error::invalid("`args.request_key` belongs on the batch, which applies as a whole"));
        }
        if matches!(&step, Self::Put(put) if put.wants_similar()) {
            return Err(Error::invalid("`args.similar` does not work in a batch; send that `put` by itself"));
        }
        Ok(step)
    }
}

arguments! {
    #[derive(Default)]
    pub struct Batch {
        pub ops: Vec<Step>,
        pub request_key: Option<Name>,
    }
}

arguments! {
    #[derive(Default)]
    pub struct Forget checked by Forget::check {
        pub all: Option<bool>,
        pub request_key: Option<Name>,
        ..selection: Selection,
    }
}

impl Forget {
    fn check(&self) -> Result<()> {
        match (self.all == Some(true), self.selection.is_empty()) {
            (false, true) => {
                Err(Error::invalid("the selection is empty; to forget everything, give `all: true`"))
            }
            (true, false) => Err(Error::invalid("`all` cannot be combined with a selection")),
            _ => Ok(()),
        }
    }
}

arguments! {
    /// A memory to import. It may include the fields that the daemon otherwise sets.
    #[derive(Default)]
    pub struct Incoming checked by Incoming::check {
        pub id: Option<Id>,
        pub agent: Option<Name>,
        pub created_at: Option<Millis>,
        pub updated_at: Option<Millis>,
        pub edited_at: Option<Millis>,
        pub version: Option<u64>,
        pub novelty: Option<Novelty>,
        pub superseded: Option<bool>,
        pub links: Option<Vec<Edge>>,
        /// The number of identical memories before this one in its source. All of them are kept.
        pub repeat: Option<u64>,
        /// What identifies the memory in its source. By default, all of its fields together do.
        pub source_id: Option<Name>,
        ..fields: Fields,
    }
}

impl Incoming {
    /// Returns the digest by which later imports recognise the memory, even once it is edited or forgotten.
    pub fn source(&self) -> Digest {
        match (&self.source_id, self.id) {
            (Some(name), _) => Digest::from_hex(name).unwrap_or_else(|| Digest::of(name)),
            (None, Some(id)) => Digest::of(&[id]),
            (None, None) => Digest::of(self),
        }
    }

    fn check(&self) -> Result<()> {
        if self.id.is_some_and(|id| !id.is_plausible()) {
            return Err(Error::invalid("`id` is not an id that memoryd generated"));
        }
        if self.version.is_some_and(|version| !(1..1 << 54).contains(&version)) {
            return Err(Error::invalid("`version` must be 1 or more, and below 2^54"));
        }
        if self.links.as_ref().is_some_and(|links| links.len() > limits::LINKS) {
            return Err(Error::too_large(format!("`links` exceeds the limit of {}", limits::LINKS)));
        }
        self.fields.check_whole()
    }
}

arguments! {
    #[derive(Default)]
    pub struct Import {
        pub memories: Vec<Incoming>,
        /// Returns the reply or the error, and stores nothing.
        pub dry_run: Option<bool>,
        /// Keeps links to missing memories, since later requests of the same import may bring those.
        pub more: Option<bool>,
        /// Stores the memories that the user has forgotten, too.
        pub revive: Option<bool>,
        pub request_key: Option<Name>,
    }
}

reply! {
    pub struct Stored {
        pub id: Id,
        pub version: u64,
        pub duplicate: bool,
        /// The nearest earlier memories, nearest first, if the `put` asked for them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub similar: Option<Vec<Hit>>,
        /// The reason why `similar` was found by keyword only, or not at all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub notice: Option<String>,
    }
}

impl Stored {
    pub fn new(id: Id, version: u64, duplicate: bool) -> Self {
        Self { id, version, duplicate, similar: None, notice: None }
    }
}

reply! {
    pub struct Updated {
        pub id: Id,
        pub version: u64,
    }
}

reply! {
    pub struct Deleted {
        pub deleted: u64,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum StepResult {
    Stored(Stored),
    Updated(Updated),
    Deleted(Deleted),
}

impl Decode for StepResult {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        if raw.get("deleted").is_some() {
            Deleted::decode(raw).map(Self::Deleted)
        } else if raw.get("duplicate").is_some() {
            Stored::decode(raw).map(Self::Stored)
        } else {
            Updated::decode(raw).map(Self::Updated)
        }
    }
}

reply! {
    pub struct BatchResults {
        pub results: Vec<StepResult>,
    }
}

reply! {
    #[derive(Default)]
    pub struct Imported {
        pub stored: u64,
        /// The number of memories that the store already has, in the same or a newer form.
        pub skipped: u64,
        /// The number of memories that are past their `expires_at`.
        pub expired: u64,
        /// The number of memories that the user has forgotten since an earlier import.
        pub forgotten: u64,
    }
}
