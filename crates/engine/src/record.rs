//! What is stored of a memory, before sealing.

use memoryd_index::{Bookkeeping, Codes, Pick, Row, Terms};
use memoryd_protocol::{Content, Digest, Memory, Millis, Result, Tier, Vector, frame, reply};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::lifetime;

/// A larger value has a record of its own, which loading an index does not read.
const INLINE_VALUE_BYTES: usize = 4096;

/// A longer text takes the model so long that no recall waits for it.
const LONG_TEXT_BYTES: usize = 8192;

reply! {
    /// A memory, and what must be known of it without reading its large value or its vector.
    pub struct Record {
        pub memory: Memory,
        /// The revision of the commit that wrote it.
        pub stamp: u64,
        /// Retention counts from here. A duplicate `put` moves it, and leaves `updated_at`.
        pub written_at: Millis,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content_digest: Option<Digest>,
        /// Of the import line that it came from.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub source: Option<Digest>,
        pub has_large_value: bool,
        /// The size of the caller's vector, or 0.
        pub dimensions: u64,
    }
}

/// What makes two memories duplicates, in the tiers that have them.
pub fn content_digest(tier: Tier, collection: &str, content: &Content) -> Option<Digest> {
    (!tier.is_per_session()).then(|| {
        // The same numbers are the same vector, in any of its forms.
        let components = content.vector.as_ref().map(Vector::components).unwrap_or_default();
        let vector = ByteBuf::from(components.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<u8>>());
        // A list, because a value of nil differs from no value.
        let value = content.value.as_slice();
        Digest::of(&(tier, collection, &content.text, value, &content.meta, &content.model, vector))
    })
}

impl Record {
    /// `memory` is whole, with its value and vector.
    pub fn new(memory: Memory, stamp: u64, written_at: Millis, source: Option<Digest>) -> Self {
        let content = &memory.content;
        Self {
            stamp,
            written_at,
            content_digest: content_digest(memory.tier, &memory.collection, content),
            source,
            has_large_value: content.value.as_ref().is_some_and(|value| value.size() > INLINE_VALUE_BYTES),
            dimensions: content.vector.as_ref().map_or(0, |vector| vector.components().len() as u64),
            memory,
        }
    }

    pub fn pick(&self) -> Pick {
        Pick { id: self.memory.id, tier: self.memory.tier, stamp: self.stamp }
    }

    /// What the daemon embeds, if anything. Questions name people, so the author goes first.
    pub fn text_to_embed(&self) -> Option<String> {
        let content = &self.memory.content;
        let text =
            content.searchable_text().filter(|_| content.model.is_none() && content.embed != Some(false))?;
        Some(content.author.as_ref().map_or_else(|| text.to_owned(), |author| format!("{author}: {text}")))
    }

    pub fn row(&self) -> Row {
        let to_embed = self.text_to_embed();
        let books = Bookkeeping {
            stamp: self.stamp,
            hidden_at: lifetime::hidden_at(&self.memory, self.written_at),
            content: self.content_digest,
            source: self.source,
            embeds: to_embed.as_ref().map(Digest::of),
            is_long: to_embed.is_some_and(|text| text.len() > LONG_TEXT_BYTES),
            dimensions: self.dimensions as u32,
        };
        Row::new(&self.memory, books)
    }

    pub fn terms(&self) -> Terms {
        let content = &self.memory.content;
        content
            .searchable_text()
            .map_or_else(Terms::default, |text| Terms::of_memory(content.author.as_deref(), text))
    }
}

/// A memory's vectors: the caller's one, or the daemon's for each piece of its text.
#[derive(Serialize, Deserialize)]
pub struct VectorRecord {
    pub model: String,
    form: Form,
}

#[derive(Serialize, Deserialize)]
enum Form {
    /// The MessagePack that the caller sent.
    Own(ByteBuf),
    /// Little-endian 32-bit floats.
    Pieces(Vec<ByteBuf>),
}

impl VectorRecord {
    pub fn own(model: &str, vector: &Vector) -> Self {
        Self { model: model.into(), form: Form::Own(ByteBuf::from(frame::to_bytes(vector))) }
    }

    pub fn embedded(model: &str, pieces: &[Vec<f32>]) -> Self {
        let bytes =
            |piece: &Vec<f32>| ByteBuf::from(piece.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<u8>>());
        Self { model: model.into(), form: Form::Pieces(pieces.iter().map(bytes).collect()) }
    }

    pub fn is_own(&self) -> bool {
        matches!(self.form, Form::Own(_))
    }

    pub fn own_vector(&self) -> Result<Option<Vector>> {
        match &self.form {
            Form::Own(bytes) => frame::from_bytes(bytes).map(Some),
            Form::Pieces(_) => Ok(None),
        }
    }

    pub fn vectors(&self) -> Result<Vec<Vec<f64>>> {
        let floats =
            |bytes: &ByteBuf| bytes.as_chunks().0.iter().map(|x| f32::from_le_bytes(*x).into()).collect();
        match &self.form {
            Form::Own(_) => Ok(self.own_vector()?.iter().map(Vector::components).collect()),
            Form::Pieces(pieces) => Ok(pieces.iter().map(floats).collect()),
        }
    }

    pub fn codes(&self) -> Result<Codes> {
        Ok(Codes::new(self.model.as_str().into(), &self.vectors()?))
    }
}
