//! Groups memories into a backup's chunks.

use memoryd_backup::{Chunk, Saved, SavedMemory, Writer};
use memoryd_protocol::{Digest, Id, Packed, Result, UserId};
use memoryd_seal::Keyring;

use crate::policy::Preferences;
use crate::record::{Record, VectorRecord};

const CHUNK_BYTES: usize = 1 << 20;
const CHUNK_ITEMS: usize = 1000;

/// Returns a digest that identifies a store and reveals nothing about it.
pub fn store_identity(keyring: &Keyring) -> Digest {
    Digest::of(&keyring.store().hash(b"identity"))
}

pub struct Packer {
    pub writer: Writer,
    /// Whether the items being added describe writes that were made during the backup.
    pub is_late: bool,
    chunk: Chunk,
    items: usize,
    bytes: usize,
}

impl Packer {
    pub fn new(writer: Writer) -> Self {
        Self { writer, is_late: false, chunk: Chunk::default(), items: 0, bytes: 0 }
    }

    fn flush(&mut self) {
        if self.chunk.user.is_some() {
            self.writer.add(&std::mem::take(&mut self.chunk));
            self.items = 0;
            self.bytes = 0;
        }
    }

    fn room_for(&mut self, user: &UserId, bytes: usize) -> &mut Chunk {
        let late = self.is_late.then_some(true);
        let is_full = self.items >= CHUNK_ITEMS || self.bytes >= CHUNK_BYTES;
        if is_full || self.chunk.user.as_ref() != Some(user) || self.chunk.late != late {
            self.flush();
            self.chunk.user = Some(user.clone());
            self.chunk.late = late;
        }
        self.items += 1;
        self.bytes += bytes;
        &mut self.chunk
    }

    pub fn add_preferences(
        &mut self,
        user: &UserId,
        preferences: &Preferences,
        detected_up_to: Option<Id>,
    ) -> Result<()> {
        let preferences = Packed::new(preferences)?;
        self.flush();
        let chunk = self.room_for(user, preferences.size());
        chunk.preferences = Some(preferences);
        chunk.detected_up_to = detected_up_to;
        Ok(())
    }

    /// `record` must be complete, with its value and vector.
    pub fn add_memory(&mut self, user: &UserId, record: Record, vectors: Option<VectorRecord>) {
        let Record { memory, written_at, source, announced, unjudged, .. } = record;
        let embedding = vectors.and_then(|vectors| vectors.for_backup());
        let vector_bytes: usize = embedding.iter().flat_map(|it| &it.pieces).map(|piece| piece.size()).sum();
        let chunk = self.room_for(user, memory.wire_size() + vector_bytes);
        let saved = Saved { memory: SavedMemory(memory), written_at, source, announced, unjudged, embedding };
        chunk.memories.get_or_insert_default().push(saved);
    }

    pub fn add_tombstone(&mut self, user: &UserId, digest: Digest) {
        self.room_for(user, 0).tombstones.get_or_insert_default().push(digest);
    }

    pub fn add_deletion(&mut self, user: &UserId, id: Id) {
        self.room_for(user, 0).deleted.get_or_insert_default().push(id);
    }

    /// Ends the chunk, so that no chunk mentions a memory twice.
    pub fn end_round(&mut self) {
        self.flush();
    }

    pub fn end(&mut self) {
        self.flush();
        self.writer.end();
    }
}
