//! Keeps rows as bytes, in about a fifth of the RAM that a [`Row`] takes.
//!
//! ```text
//! attributes (2) | present (2) | id (16) | revision (8) | size (4) | numbers (8 each) | digests (16 each) | key | meta
//! ```
//!
//! `present` has a bit for each field after `size`. A number is left out if it has its usual value.

use std::sync::Arc;

use foldhash::HashMap;
use memoryd_protocol::{Digest, Id, Kind, Millis, Name, Novelty, Origin, Raw, Tier};
use serde::{Deserialize, Serialize};

use crate::cached_value::CachedValue;
use crate::part::{Part, PartId, PartReader, Snapshot, as_bytes};
use crate::row::{NO_RARE_FIELDS, RareFields};
use crate::{DerivedFields, ExpiryCause, Row, Scope, Slot, TimePosition, VersionRef};

const CHUNK_ROWS: usize = 4096;
const HEADER_BYTES: usize = 32;

/// The fields that a row may lack, in their stored order.
#[derive(Clone, Copy)]
enum Optional {
    CreatedAt,
    ObservedAt,
    UpdatedAt,
    WrittenAt,
    HiddenAt,
    Version,
    /// The position of the row's rare fields in its chunk.
    Rare,
    Content,
    Source,
    Embeds,
    Key,
    Meta,
    MetaInRecord,
}

impl Optional {
    const fn bit(self) -> u16 {
        1 << self as u16
    }
}

const NUMBERS: u16 = Optional::Content.bit() - 1;
const DIGESTS: u16 = Optional::Key.bit() - 1 - NUMBERS;

/// The fields that many rows have in common. A chunk stores each combination once.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attributes {
    pub tier: Tier,
    pub kind: Kind,
    pub origin: Option<Origin>,
    pub session: Option<Name>,
    pub collection: Name,
    pub author: Option<Name>,
    pub agent: Option<Name>,
    pub model: Option<Name>,
    pub dimensions: u32,
    pub novelty: Option<Novelty>,
    pub pinned: Option<bool>,
    pub expiry_cause: ExpiryCause,
    pub is_superseded: bool,
    pub is_long: bool,
    pub is_unsearchable: bool,
    pub needs_novelty_check: bool,
    pub is_due_event_sent: bool,
}

impl Attributes {
    fn of(row: &Row) -> Self {
        Self {
            tier: row.tier,
            kind: row.kind,
            origin: row.origin,
            session: row.session.clone(),
            collection: row.collection.clone(),
            author: row.author.clone(),
            agent: row.agent.clone(),
            model: row.model.clone(),
            dimensions: row.derived.dimensions,
            novelty: row.novelty,
            pinned: row.pinned,
            expiry_cause: row.derived.expiry_cause,
            is_superseded: row.is_superseded,
            is_long: row.derived.is_long,
            is_unsearchable: row.derived.is_unsearchable,
            needs_novelty_check: row.derived.needs_novelty_check,
            is_due_event_sent: row.derived.is_due_event_sent,
        }
    }

    /// Returns the session, if it is a part of the memory's scope and key.
    pub fn own_session(&self) -> Option<&Name> {
        self.session.as_ref().filter(|_| self.tier.is_per_session())
    }

    pub fn scope(&self) -> Scope {
        (self.tier, self.collection.clone(), self.own_session().cloned())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Chunk {
    /// Where each row starts in `bytes`.
    #[serde(with = "as_bytes")]
    starts: Vec<u32>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    attributes: Vec<Attributes>,
    rare: Vec<Arc<RareFields>>,
}

impl Chunk {
    fn push(&mut self, row: &Row, attributes: u16) {
        let Self { starts, bytes, rare, .. } = self;
        let derived = &row.derived;
        let start = bytes.len();
        starts.push(start as u32);
        bytes.extend([attributes.to_le_bytes(), [0; 2]].as_flattened());
        bytes.extend(row.id.to_bytes());
        bytes.extend(derived.revision.to_le_bytes());
        bytes.extend(derived.bytes.to_le_bytes());
        let mut present = 0;
        let mut add = |field: Optional, value: &[u8]| {
            present |= field.bit();
            bytes.extend(value);
        };
        let unless = |number: i64, usual: i64| (number != usual).then_some(number);
        for (field, number) in [
            (Optional::CreatedAt, unless(row.created_at, row.id.time())),
            (Optional::ObservedAt, unless(row.observed_at, row.created_at)),
            (Optional::UpdatedAt, unless(row.updated_at, row.created_at)),
            (Optional::WrittenAt, unless(derived.written_at, row.updated_at)),
            (Optional::HiddenAt, derived.hidden_at),
            (Optional::Version, unless(row.version.cast_signed(), 1)),
            (Optional::Rare, row.rare.as_ref().map(|_| rare.len() as i64)),
        ] {
            if let Some(number) = number {
                add(field, &number.to_le_bytes());
            }
        }
        rare.extend(row.rare.clone());
        for (field, digest) in [
            (Optional::Content, derived.content),
            (Optional::Source, derived.source),
            (Optional::Embeds, derived.embeds),
        ] {
            if let Some(digest) = digest {
                add(field, &digest.bits().to_le_bytes());
            }
        }
        if let Some(key) = &row.key {
            add(Optional::Key, &(key.len() as u16).to_le_bytes());
            add(Optional::Key, key.as_bytes());
        }
        match &row.meta {
            CachedValue::Missing => {}
            CachedValue::Here(meta) => add(Optional::Meta, meta.raw().bytes()),
            CachedValue::InRecord => add(Optional::MetaInRecord, &[]),
        }
        bytes[start + 2..start + 4].copy_from_slice(&present.to_le_bytes());
        if starts.len() == CHUNK_ROWS {
            bytes.shrink_to_fit();
        }
    }
}

/// A row stays readable after its memory is removed, until the index is compacted.
#[derive(Default)]
pub struct PackedRows {
    chunks: Vec<Part<Chunk>>,
    /// The position of each of the last chunk's attributes.
    known: HashMap<Attributes, u16>,
}

impl PackedRows {
    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |last| (self.chunks.len() - 1) * CHUNK_ROWS + last.starts.len())
    }

    pub fn push(&mut self, row: &Row) -> Slot {
        let slot = self.len();
        if slot.is_multiple_of(CHUNK_ROWS) {
            self.chunks.push(Part::default());
            self.known.clear();
        }
        let chunk = self.chunks[slot / CHUNK_ROWS].edit();
        let attributes = *self.known.entry(Attributes::of(row)).or_insert_with_key(|attributes| {
            chunk.attributes.push(attributes.clone());
            chunk.attributes.len() as u16 - 1
        });
        chunk.push(row, attributes);
        slot as Slot
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> PackedRow<'_> {
        let (chunk, at) = (&*self.chunks[slot as usize / CHUNK_ROWS], slot as usize % CHUNK_ROWS);
        let end = chunk.starts.get(at + 1).map_or(chunk.bytes.len(), |&end| end as usize);
        PackedRow { chunk, bytes: &chunk.bytes[chunk.starts[at] as usize..end] }
    }

    /// Visits `slots`, which must be sorted, in groups that have the same attributes.
    pub fn by_attributes(&self, slots: &[Slot], mut visit: impl FnMut(&Attributes, &[Slot])) {
        for slots in slots.chunk_by(|a, b| *a as usize / CHUNK_ROWS == *b as usize / CHUNK_ROWS) {
            let attributes = &self.get(slots[0]).chunk.attributes;
            let mut groups = vec![Vec::new(); attributes.len()];
            slots.iter().for_each(|&slot| groups[self.get(slot).attributes_position()].push(slot));
            let groups = attributes.iter().zip(groups).filter(|(_, group)| !group.is_empty());
            groups.for_each(|(attributes, group)| visit(attributes, &group));
        }
    }

    pub fn save(&self, snapshot: &mut Snapshot) -> Vec<PartId> {
        snapshot.add_all(&self.chunks)
    }

    pub fn restore(ids: &[PartId], reader: PartReader<'_>) -> Option<Self> {
        let chunks: Vec<Part<Chunk>> = reader.read_all(ids)?;
        let known = chunks.last().into_iter().flat_map(|last| last.attributes.iter().cloned().zip(0..));
        Some(Self { known: known.collect(), chunks })
    }
}

/// Reads a row's fields in place.
#[derive(Clone, Copy)]
pub struct PackedRow<'a> {
    chunk: &'a Chunk,
    bytes: &'a [u8],
}

impl<'a> PackedRow<'a> {
    #[inline]
    fn array<const N: usize>(self, at: usize) -> [u8; N] {
        *self.bytes[at..].first_chunk().expect("a row has the fields that its header lists")
    }

    #[inline]
    fn present(self) -> u16 {
        u16::from_le_bytes(self.array(2))
    }

    /// Returns where a field starts, if the row has it. The offset of the meta lacks the key's length.
    #[inline]
    fn offset(self, field: Optional) -> Option<usize> {
        let earlier = self.present() & (field.bit() - 1);
        let sizes = 8 * (earlier & NUMBERS).count_ones() + 16 * (earlier & DIGESTS).count_ones();
        (self.present() & field.bit() != 0).then_some(HEADER_BYTES + sizes as usize)
    }

    #[inline]
    fn number(self, field: Optional) -> Option<i64> {
        self.offset(field).map(|at| i64::from_le_bytes(self.array(at)))
    }

    #[inline]
    fn digest(self, field: Optional) -> Option<Digest> {
        self.offset(field).map(|at| Digest::from_bits(u128::from_le_bytes(self.array(at))))
    }

    #[inline]
    fn attributes_position(self) -> usize {
        u16::from_le_bytes(self.array(0)).into()
    }

    #[inline]
    pub fn attributes(self) -> &'a Attributes {
        &self.chunk.attributes[self.attributes_position()]
    }

    #[inline]
    pub fn id(self) -> Id {
        Id::from_bytes(self.array(4))
    }

    pub fn version_ref(self) -> VersionRef {
        VersionRef {
            id: self.id(),
            tier: self.attributes().tier,
            revision: u64::from_le_bytes(self.array(20)),
        }
    }

    pub fn size(self) -> u32 {
        u32::from_le_bytes(self.array(28))
    }

    #[inline]
    pub fn created_at(self) -> Millis {
        self.number(Optional::CreatedAt).unwrap_or_else(|| self.id().time())
    }

    #[inline]
    pub fn observed_at(self) -> Millis {
        self.number(Optional::ObservedAt).unwrap_or_else(|| self.created_at())
    }

    pub fn updated_at(self) -> Millis {
        self.number(Optional::UpdatedAt).unwrap_or_else(|| self.created_at())
    }

    pub fn hidden_at(self) -> Option<Millis> {
        self.number(Optional::HiddenAt)
    }

    pub fn version(self) -> u64 {
        self.number(Optional::Version).map_or(1, i64::cast_unsigned)
    }

    #[inline]
    pub fn position(self) -> TimePosition {
        (self.observed_at(), self.id())
    }

    /// Returns the date of what the memory now says.
    pub fn stated_at(self) -> Millis {
        self.rare().edited_at.unwrap_or_else(|| self.observed_at())
    }

    /// Orders memories by [`Self::stated_at`], and then by when they were first stored.
    pub fn statement_order(self) -> (Millis, Id) {
        (self.stated_at(), self.id())
    }

    pub fn content(self) -> Option<Digest> {
        self.digest(Optional::Content)
    }

    pub fn source(self) -> Option<Digest> {
        self.digest(Optional::Source)
    }

    pub fn embeds(self) -> Option<Digest> {
        self.digest(Optional::Embeds)
    }

    /// Returns the key's UTF-8.
    pub fn key(self) -> Option<&'a [u8]> {
        let at = self.offset(Optional::Key)?;
        Some(&self.bytes[at + 2..][..u16::from_le_bytes(self.array(at)).into()])
    }

    pub fn meta(self) -> Option<Raw<'a>> {
        let at = self.offset(Optional::Meta)? + self.key().map_or(0, |key| 2 + key.len());
        Some(Raw::from_checked(&self.bytes[at..]))
    }

    /// Whether the memory has a meta that is too large for its row.
    pub fn is_meta_in_record(self) -> bool {
        self.offset(Optional::MetaInRecord).is_some()
    }

    /// Returns `None` if the row has none of the rare fields.
    pub(crate) fn own_rare(self) -> Option<&'a Arc<RareFields>> {
        self.number(Optional::Rare).map(|at| &self.chunk.rare[at as usize])
    }

    pub(crate) fn rare(self) -> &'a RareFields {
        self.own_rare().map_or(&NO_RARE_FIELDS, |rare| rare)
    }

    pub fn unpack(self) -> Row {
        let shared = self.attributes().clone();
        Row {
            id: self.id(),
            key: self.key().map(|key| String::from_utf8_lossy(key).into()),
            tier: shared.tier,
            session: shared.session,
            collection: shared.collection,
            origin: shared.origin,
            author: shared.author,
            agent: shared.agent,
            observed_at: self.observed_at(),
            created_at: self.created_at(),
            updated_at: self.updated_at(),
            version: self.version(),
            novelty: shared.novelty,
            is_superseded: shared.is_superseded,
            derived: DerivedFields {
                revision: self.version_ref().revision,
                written_at: self.number(Optional::WrittenAt).unwrap_or_else(|| self.updated_at()),
                hidden_at: self.hidden_at(),
                expiry_cause: shared.expiry_cause,
                content: self.content(),
                source: self.source(),
                embeds: self.embeds(),
                is_long: shared.is_long,
                dimensions: shared.dimensions,
                bytes: self.size(),
                is_unsearchable: shared.is_unsearchable,
                needs_novelty_check: shared.needs_novelty_check,
                is_due_event_sent: shared.is_due_event_sent,
            },
            kind: shared.kind,
            model: shared.model,
            meta: if self.is_meta_in_record() { CachedValue::InRecord } else { CachedValue::of(self.meta()) },
            pinned: shared.pinned,
            rare: self.own_rare().cloned(),
        }
    }
}
