//! The codes of one vector space, in chunks that no longer change once they are full.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::codes::{Code, code_words};
use super::kernels::BLOCK;
use super::rotation::width_of;
use super::signs::SignCodes;
use super::space_id::SpaceId;
use crate::column::Column;
use crate::part::{Part, PartId, PartReader, Snapshot, as_bytes};
use crate::slot::{DEAD, Slot};

/// Up to this many memories, comparing every fine code is faster than scanning the sign codes first.
pub const MIN_FOR_SIGN_SCAN: usize = 1024;
/// The centre is computed again when the space reaches each of these sizes.
const CENTRE_SAMPLE_SIZES: [usize; 3] = [MIN_FOR_SIGN_SCAN, 4096, 16_384];
/// A chunk holds at most about this many components.
const CHUNK_COMPONENTS: usize = 1 << 21;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Chunk {
    #[serde(with = "as_bytes")]
    fine: Vec<u16>,
    pub signs: SignCodes,
}

pub struct Space {
    pub id: SpaceId,
    pub members: RoaringBitmap,
    /// The slot of each piece's memory, or [`DEAD`]. A memory's pieces are consecutive.
    pub owners: Column<Slot>,
    pub chunks: Vec<Part<Chunk>>,
    /// A small space is never scanned by its sign codes, so it has neither those nor a centre.
    pub centre: Vec<f32>,
    code_words: usize,
    /// A chunk holds two to this power of pieces.
    pub chunk_bits: u32,
}

#[derive(Serialize, Deserialize)]
pub struct SavedSpace {
    id: SpaceId,
    owners: Vec<PartId>,
    chunks: Vec<PartId>,
    #[serde(with = "as_bytes")]
    centre: Vec<f32>,
}

impl Space {
    pub fn new(id: SpaceId) -> Self {
        let width = width_of(id.dimensions);
        Self {
            id,
            members: RoaringBitmap::new(),
            owners: Column::default(),
            chunks: Vec::new(),
            centre: Vec::new(),
            code_words: code_words(width),
            chunk_bits: (CHUNK_COMPONENTS / width).max(BLOCK).ilog2(),
        }
    }

    /// Returns a piece's chunk, and its position there.
    #[inline]
    pub fn chunk_of(&self, piece: usize) -> (&Chunk, usize) {
        (&self.chunks[piece >> self.chunk_bits], piece & ((1 << self.chunk_bits) - 1))
    }

    #[inline]
    pub fn code(&self, piece: usize) -> Code<'_> {
        let (chunk, at) = self.chunk_of(piece);
        Code(&chunk.fine[at * self.code_words..][..self.code_words])
    }

    /// Adds a piece for each code in `words`.
    pub fn push(&mut self, owner: Slot, words: &[u16]) {
        for code in words.chunks_exact(self.code_words) {
            let number = self.owners.len() >> self.chunk_bits;
            self.chunks.resize_with(number + 1, Part::default);
            let chunk = self.chunks[number].edit();
            chunk.fine.extend(code);
            if !self.centre.is_empty() {
                chunk.signs.push(&Code(code).decoded(), &self.centre);
            }
            self.owners.push(owner);
            if self.owners.len() >> self.chunk_bits > number {
                chunk.fine.shrink_to_fit();
            }
            if CENTRE_SAMPLE_SIZES.contains(&self.owners.len()) {
                self.centre_signs();
            }
        }
        self.members.insert(owner);
    }

    fn centre_signs(&mut self) {
        let share = (self.owners.len() as f32).recip();
        let mut centre = vec![0.0; width_of(self.id.dimensions)];
        for piece in 0..self.owners.len() {
            centre.iter_mut().zip(self.code(piece).decoded()).for_each(|(sum, x)| *sum += x * share);
        }
        for Chunk { fine, signs } in self.chunks.iter_mut().map(Part::edit) {
            *signs = SignCodes::default();
            fine.chunks_exact(self.code_words).for_each(|code| signs.push(&Code(code).decoded(), &centre));
        }
        self.centre = centre;
    }

    /// Gives each memory its new slot, and drops the dead pieces.
    pub fn compacted(mut self, new_slots: &[Slot]) -> Self {
        let mut new = Self::new(self.id.clone());
        if self.owners.iter().all(|owner| owner != DEAD) {
            self.owners.iter().for_each(|owner| new.owners.push(new_slots[owner as usize]));
            return Self { members: new.owners.iter().collect(), owners: new.owners, ..self };
        }
        let mut owners = self.owners.iter();
        // Each old chunk is freed once it is copied.
        for chunk in std::mem::take(&mut self.chunks) {
            for (code, owner) in chunk.fine.chunks_exact(self.code_words).zip(&mut owners) {
                if owner != DEAD {
                    new.push(new_slots[owner as usize], code);
                }
            }
        }
        new
    }

    pub fn save(&self, snapshot: &mut Snapshot) -> SavedSpace {
        SavedSpace {
            id: self.id.clone(),
            owners: self.owners.save(snapshot),
            chunks: snapshot.add_all(&self.chunks),
            centre: self.centre.clone(),
        }
    }

    pub fn restore(
        SavedSpace { id, owners, chunks, centre }: SavedSpace,
        reader: PartReader<'_>,
    ) -> Option<Self> {
        let owners = Column::restore(&owners, reader)?;
        let members = owners.iter().filter(|&owner| owner != DEAD).collect();
        Some(Self { members, owners, chunks: reader.read_all(&chunks)?, centre, ..Self::new(id) })
    }
}
