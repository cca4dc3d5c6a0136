//! A long list of numbers, which is kept in parts so that it grows and is saved without being copied whole.

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use crate::part::{Part, PartId, PartReader, Snapshot, as_bytes};

const CHUNK_ITEMS: usize = 1 << 13;

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Pod")]
struct Chunk<T>(#[serde(with = "as_bytes")] Vec<T>);

#[derive(Default)]
pub struct Column<T>(Vec<Part<Chunk<T>>>);

impl<T: Pod + Send + Sync> Column<T> {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * CHUNK_ITEMS + last.0.len())
    }

    #[inline]
    pub fn at(&self, at: usize) -> &T {
        &self.0[at / CHUNK_ITEMS].0[at % CHUNK_ITEMS]
    }

    #[inline]
    pub fn get(&self, at: usize) -> T {
        *self.at(at)
    }

    pub fn set(&mut self, at: usize, item: T) {
        self.0[at / CHUNK_ITEMS].edit().0[at % CHUNK_ITEMS] = item;
    }

    pub fn push(&mut self, item: T) {
        match self.0.last_mut().filter(|last| last.0.len() < CHUNK_ITEMS) {
            Some(last) => last.edit().0.push(item),
            None => self.0.push(Part::new(Chunk(vec![item]))),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.0.iter().flat_map(|chunk| chunk.0.iter().copied())
    }

    pub fn save(&self, snapshot: &mut Snapshot) -> Vec<PartId> {
        snapshot.add_all(&self.0)
    }

    pub fn restore(ids: &[PartId], reader: PartReader<'_>) -> Option<Self> {
        reader.read_all(ids).map(Self)
    }
}
