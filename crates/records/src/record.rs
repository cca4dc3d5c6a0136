//! The stored form of a memory and of its vectors, before sealing.

use std::borrow::Cow;

use memoryd_backup::Embedding;
use memoryd_index::{Codes, DerivedFields, Entry, Row, Terms, Vectors, VersionRef, at_path};
use memoryd_protocol::{
    Content, Digest, Memory, Millis, Novelty, Raw, Result, Tier, Vector, frame, limits, reply,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::lifetime;
use crate::policy::Policy;

/// A larger value has a record of its own, which is read only when it is wanted.
const INLINE_VALUE_BYTES: usize = 4096;

/// A longer text takes the model so long that no recall waits for it.
const LONG_TEXT_BYTES: usize = 8192;

const BACKED_UP_VECTOR_BYTES: usize = 8 << 20;

reply! {
    /// A memory, with the facts about it that are needed without reading its large value or its vector.
    pub struct Record {
        pub memory: Memory,
        /// The revision of the commit that wrote the record. The field's name is part of the stored format.
        pub stamp: u64,
        /// Retention counts from this time. A duplicate `put` moves it, but does not change `updated_at`.
        pub written_at: Millis,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content_digest: Option<Digest>,
        /// The digest of the import line that the memory came from.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub source: Option<Digest>,
        pub bytes: u64,
        pub has_large_value: bool,
        /// The size of the caller's vector, or 0.
        pub dimensions: u64,
        /// This is set while the memory's `novelty` is only a first guess.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub unjudged: Option<bool>,
        /// The `due_at` that a `due` event has been sent for.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub announced: Option<Millis>,
        /// A discovery's short fields, if its value is too large to be read with the record.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub short_fields: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub kept_vectors: Option<KeptVectors>,
    }
}

reply! {
    /// Says that vectors which were made from an earlier text still serve, as they do when a heading is renamed.
    pub struct KeptVectors {
        pub made_from: Digest,
        pub valid_for: Digest,
    }
}

/// Returns the digest that duplicates share, or `None` in a tier that does not merge duplicates.
pub fn content_digest(tier: Tier, collection: &str, content: &Content) -> Option<Digest> {
    (!tier.is_per_session()).then(|| {
        // Vectors with the same numbers are equal, whatever their encoding.
        let components = content.vector.as_ref().map(Vector::components).unwrap_or_default();
        let bytes: Vec<_> = components.into_iter().map(f64::to_le_bytes).collect();
        let vector = serde_bytes::Bytes::new(bytes.as_flattened());
        // The value is hashed as a list, because a nil value differs from no value.
        let value = content.value.as_slice();
        Digest::of(&(tier, collection, &content.text, value, &content.meta, &content.model, vector))
    })
}

/// Collects every text in `raw` at any depth, except the keys of maps.
fn gather_texts<'a>(raw: Raw<'a>, texts: &mut Vec<&'a str>) {
    texts.extend(raw.as_str());
    let is_map = raw.entries().next().is_some();
    raw.children()
        .skip(usize::from(is_map))
        .step_by(1 + usize::from(is_map))
        .for_each(|child| gather_texts(child, texts));
}

impl Record {
    /// `memory` must be complete, with its value and vector. It replaces `old`, if there is one.
    pub fn new(memory: Memory, revision: u64, written_at: Millis, old: Option<&Row>) -> Self {
        let digest = content_digest(memory.tier, &memory.collection, &memory.content);
        Self::with_digest(memory, digest, revision, written_at, old)
    }

    /// Like [`Self::new`], for a caller that already has the memory's [`content_digest`].
    pub fn with_digest(
        mut memory: Memory,
        content_digest: Option<Digest>,
        revision: u64,
        written_at: Millis,
        old: Option<&Row>,
    ) -> Self {
        let content = &memory.content;
        let same = old.filter(|old| old.derived.content == content_digest);
        let is_discovery = memory.tier == Tier::Discovery;
        memory.novelty = is_discovery.then(|| same.and_then(|same| same.novelty).unwrap_or(Novelty::Novel));
        let has_large_value = content.value.as_ref().is_some_and(|value| value.size() > INLINE_VALUE_BYTES);
        Self {
            stamp: revision,
            written_at,
            content_digest,
            source: old.and_then(|old| old.derived.source),
            bytes: content.size() as u64,
            has_large_value,
            short_fields: (is_discovery && has_large_value).then(|| content.short_fields()),
            dimensions: content.vector.as_ref().map_or(0, |vector| vector.dimensions() as u64),
            unjudged: (is_discovery && same.is_none_or(|same| same.derived.needs_novelty_check))
                .then_some(true),
            announced: old.filter(|old| old.derived.is_due_event_sent).and_then(Row::due_at),
            kept_vectors: None,
            memory,
        }
    }

    #[inline]
    pub fn version_ref(&self) -> VersionRef {
        VersionRef { id: self.memory.id, tier: self.memory.tier, revision: self.stamp }
    }

    fn is_searchable(&self, policy: &Policy) -> bool {
        policy.collection(self.memory.tier, &self.memory.collection).searchable
    }

    /// Returns the memory's text, joined with the texts at the paths that have a text index.
    ///
    /// If the policy indexes values, this method and those that build on it need the record's value.
    pub fn searched_text(&self, policy: &Policy) -> Option<Cow<'_, str>> {
        let mut texts = Vec::from_iter(self.memory.content.searchable_text());
        policy
            .text_paths
            .iter()
            .filter_map(|path| at_path(&self.memory, path))
            .for_each(|raw| gather_texts(raw, &mut texts));
        let mut text = match texts[..] {
            [one] => Cow::Borrowed(one),
            _ => Cow::Owned(texts.join("\n")),
        };
        if text.len() > limits::TEXT_BYTES {
            text = Cow::Owned(text[..text.floor_char_boundary(limits::TEXT_BYTES)].to_owned());
        }
        Some(text).filter(|text| !text.trim().is_empty() && self.is_searchable(policy))
    }

    /// Returns the text that the daemon embeds, if any.
    pub fn text_to_embed(&self, policy: &Policy) -> Option<String> {
        let content = &self.memory.content;
        let text =
            self.searched_text(policy).filter(|_| content.model.is_none() && content.embed != Some(false))?;
        Some(self.with_author(&text))
    }

    /// Returns the digest that the daemon's vectors must carry. `text` is that of [`Self::text_to_embed`].
    pub fn embedding_digest(&self, text: &str) -> Digest {
        let digest = Digest::of(text);
        self.kept_vectors
            .as_ref()
            .filter(|kept| kept.valid_for == digest)
            .map_or(digest, |kept| kept.made_from)
    }

    /// Keeps the daemon's vectors of the `old` version, even if the text has changed.
    pub fn keep_vectors_of(&mut self, old: &Row, policy: &Policy) {
        let digests = old.derived.embeds.zip(self.text_to_embed(policy).as_ref().map(Digest::of));
        let changed = digests.filter(|(old, new)| old != new);
        self.kept_vectors = changed.map(|(made_from, valid_for)| KeptVectors { made_from, valid_for });
    }

    /// Prefixes the author, because questions often name the person who said something.
    pub fn with_author(&self, text: &str) -> String {
        self.memory.content.author.as_ref().map_or_else(|| text.into(), |author| format!("{author}: {text}"))
    }

    pub fn row(&self, policy: &Policy) -> Row {
        let to_embed = self.text_to_embed(policy);
        let (hidden_at, expiry_cause) = lifetime::deadline(&self.memory, self.written_at, policy).unzip();
        let derived = DerivedFields {
            revision: self.stamp,
            written_at: self.written_at,
            hidden_at,
            expiry_cause: expiry_cause.unwrap_or_default(),
            content: self.content_digest,
            source: self.source,
            embeds: to_embed.as_ref().map(|text| self.embedding_digest(text)),
            is_long: to_embed.is_some_and(|text| text.len() > LONG_TEXT_BYTES),
            dimensions: self.dimensions as u32,
            bytes: self.bytes as u32,
            is_unsearchable: !self.is_searchable(policy),
            needs_novelty_check: self.unjudged.is_some(),
            is_due_event_sent: self.announced.is_some() && self.announced == self.memory.content.due_at,
        };
        Row::new(&self.memory, derived, &policy.field_paths)
    }

    /// Returns a discovery's confidence and its value's short fields, whether or not the value has been read.
    pub fn short_fields(&self) -> String {
        let content = &self.memory.content;
        match &self.short_fields {
            _ if self.memory.tier != Tier::Discovery => String::new(),
            Some(fields) => fields.clone(),
            None if self.has_large_value => {
                Content { confidence: content.confidence, ..Content::default() }.short_fields()
            }
            None => content.short_fields(),
        }
    }

    pub fn terms(&self, policy: &Policy) -> Terms {
        let content = &self.memory.content;
        let mut text = self.searched_text(policy).unwrap_or_default();
        let fields = self.short_fields();
        if !fields.is_empty() && self.is_searchable(policy) {
            text = format!("{text}\n{fields}").into();
        }
        if text.is_empty() {
            return Terms::default();
        }
        let terms = Terms::of_memory(content.author.as_deref(), &text);
        if self.has_large_value || content.value.is_some() { terms.never_a_copy() } else { terms }
    }

    /// Returns the index entry, without vectors.
    pub fn entry(&self, policy: &Policy) -> Entry {
        Entry { row: self.row(policy), terms: self.terms(policy), vectors: Vectors::None }
    }
}

/// A memory's vectors: either the caller's own, or one from the daemon for each piece of its text.
#[derive(Clone, Serialize, Deserialize)]
pub struct VectorRecord {
    pub model: String,
    form: Form,
}

#[derive(Clone, Serialize, Deserialize)]
enum Form {
    /// The MessagePack that the caller sent.
    Own(ByteBuf),
    /// The digest of the text, and little-endian 32-bit floats.
    Pieces(Digest, Vec<ByteBuf>),
}

fn floats_of(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|x| f32::from_le_bytes(*x))
}

impl VectorRecord {
    pub fn own(model: &str, vector: &Vector) -> Self {
        Self { model: model.into(), form: Form::Own(ByteBuf::from(frame::to_bytes(vector))) }
    }

    pub fn embedded(model: &str, text: Digest, pieces: &[Vec<f32>]) -> Self {
        let bytes =
            |piece: &Vec<f32>| ByteBuf::from(piece.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<u8>>());
        Self { model: model.into(), form: Form::Pieces(text, pieces.iter().map(bytes).collect()) }
    }

    /// Returns whether `row` may be searched by these vectors. The daemon's need the same text and model.
    pub fn is_valid_for(&self, row: &Row, our_model: &str) -> bool {
        match self.form {
            Form::Own(_) => !row.derived.is_unsearchable,
            Form::Pieces(text, _) => row.derived.embeds == Some(text) && self.model == our_model,
        }
    }

    pub fn own_vector(&self) -> Result<Option<Vector>> {
        match &self.form {
            Form::Own(bytes) => frame::from_bytes(bytes).map(Some),
            Form::Pieces(..) => Ok(None),
        }
    }

    pub fn vectors(&self) -> Result<Vec<Vec<f64>>> {
        let floats = |bytes: &ByteBuf| floats_of(bytes).map(f64::from).collect();
        match &self.form {
            Form::Own(bytes) => Ok(vec![Vector::components_of(bytes)?]),
            Form::Pieces(_, pieces) => Ok(pieces.iter().map(floats).collect()),
        }
    }

    pub fn from_backup(Embedding { model, text, pieces }: &Embedding) -> Self {
        let floats = |piece: &Vector| piece.components().into_iter().map(|x| x as f32).collect();
        Self::embedded(model, *text, &pieces.iter().map(floats).collect::<Vec<_>>())
    }

    /// Returns the daemon's vectors, unless they are so large that a restore should compute them again.
    pub fn for_backup(&self) -> Option<Embedding> {
        let Form::Pieces(text, pieces) = &self.form else { return None };
        let bytes: usize = pieces.iter().map(|piece| piece.len()).sum();
        if bytes > BACKED_UP_VECTOR_BYTES || pieces.len() > limits::BATCH_OPERATIONS {
            return None;
        }
        let vector = |piece: &ByteBuf| Vector::from_f32(&floats_of(piece).collect::<Vec<_>>()).ok();
        let pieces = pieces.iter().map(vector).collect::<Option<_>>()?;
        Some(Embedding { model: self.model.as_str().into(), text: *text, pieces })
    }

    pub fn codes(&self) -> Result<Codes> {
        Ok(Codes::new(self.model.as_str().into(), &self.vectors()?))
    }
}
