//! Keeps the table, the keyword index and the vector index consistent with one another.

use memoryd_protocol::{Digest, Id, Name, Origin};
use roaring::RoaringBitmap;

use crate::slot::DEAD;
use crate::turns::Turns;
use crate::vectors::VectorIndex;
use crate::words::KeywordIndex;
use crate::{Codes, Row, Slot, SpaceId, Table, Terms};

/// A memory that has been prepared in advance, so that adding it to the index is quick.
pub struct Entry {
    pub row: Row,
    pub terms: Terms,
    pub vectors: Vectors,
}

pub enum Vectors {
    None,
    /// The memory keeps the vectors that it has in the index now.
    Unchanged,
    New(Codes),
}

pub struct Index {
    pub(crate) table: Table,
    pub(crate) words: KeywordIndex,
    pub(crate) spaces: VectorIndex,
    pub(crate) turns: Turns,
    /// The memories that wait to be embedded. The first set has the short texts, and the second the long
    /// ones.
    backlog: [RoaringBitmap; 2],
}

impl Index {
    /// Every row that is added later must have been built with the same `indexed_paths`.
    pub fn new(indexed_paths: Vec<Name>) -> Self {
        Self::from_parts(Table::new(indexed_paths), KeywordIndex::default(), VectorIndex::default())
    }

    pub(crate) fn from_parts(table: Table, words: KeywordIndex, spaces: VectorIndex) -> Self {
        let unembedded = spaces.all().fold(table.live.clone(), |rest, (_, members)| rest - members);
        let mut index = Self { turns: Turns::of(&table), table, words, spaces, backlog: Default::default() };
        unembedded.iter().for_each(|slot| index.add_to_backlog_if_unembedded(slot));
        index
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Adds a memory, replacing any that has the same id.
    pub fn put(&mut self, entry: Entry) {
        let old = self.detach(entry.row.id);
        let slot = self.table.push(&entry.row);
        self.turns.push(slot, &self.table);
        self.words.push(entry.terms);
        match (entry.vectors, old) {
            (Vectors::Unchanged, Some(old)) => _ = self.spaces.transfer(old, slot),
            (Vectors::New(codes), _) => self.spaces.insert(slot, codes),
            _ => {}
        }
        if let Some(old) = old {
            self.spaces.remove(old);
        }
        self.add_to_backlog_if_unembedded(slot);
        self.compact_if_needed();
    }

    fn add_to_backlog_if_unembedded(&mut self, slot: Slot) {
        let row = self.table.packed.get(slot);
        if row.embeds().is_some() && !self.has_vectors(slot) {
            self.backlog[usize::from(row.attributes().is_long)].insert(slot);
        }
    }

    pub(crate) fn is_turn(&self, slot: Slot) -> bool {
        self.turns.session(slot).is_some()
    }

    /// Whether the memory is a turn that an agent wrote.
    pub(crate) fn is_reply(&self, slot: Slot) -> bool {
        self.is_turn(slot) && {
            let shared = self.table.packed.get(slot).attributes();
            shared
                .origin
                .map_or_else(|| shared.author.as_deref() == Some("assistant"), |it| it == Origin::Intention)
        }
    }

    pub fn has_vectors(&self, slot: Slot) -> bool {
        self.spaces.contains(slot)
    }

    /// Whether the memory is indexed under as many words as `terms` has.
    pub fn has_length_of(&self, slot: Slot, terms: &Terms) -> bool {
        self.words.has_length_of(slot, terms)
    }

    /// Whether more than half of the memories that have text are clearly not English. It takes constant time.
    pub fn is_mostly_not_english(&self) -> bool {
        self.words.is_mostly_not_english()
    }

    /// Whether the memory's text is clearly not English.
    pub fn is_not_english(&self, slot: Slot) -> bool {
        self.words.not_english().contains(slot)
    }

    /// Sets a memory's vectors, replacing any that it has.
    pub fn set_vectors(&mut self, id: Id, codes: Codes) {
        let Some(slot) = self.table.slot(id) else { return };
        self.remove_from_backlog(slot);
        self.spaces.remove(slot);
        self.spaces.insert(slot, codes);
    }

    /// Removes a memory from the backlog until the index is next loaded, unless its text has changed.
    pub fn skip_embedding(&mut self, id: Id, text: Digest) {
        if let Some(slot) =
            self.table.slot(id).filter(|&slot| self.table.packed.get(slot).embeds() == Some(text))
        {
            self.remove_from_backlog(slot);
        }
    }

    pub fn remove(&mut self, id: Id) {
        if let Some(slot) = self.detach(id) {
            self.spaces.remove(slot);
            self.compact_if_needed();
        }
    }

    /// Removes a memory from everything except the vector index, since its next version may keep the vectors.
    fn detach(&mut self, id: Id) -> Option<Slot> {
        let slot = self.table.remove(id)?;
        self.turns.remove(slot);
        self.words.remove(slot);
        self.remove_from_backlog(slot);
        Some(slot)
    }

    fn remove_from_backlog(&mut self, slot: Slot) {
        for queue in &mut self.backlog {
            queue.remove(slot);
        }
    }

    /// Compacts once dead entries outnumber live ones, so that the amortised cost of a write is constant.
    fn compact_if_needed(&mut self) {
        let has_many_dead = self.dead_entries() > self.table.stored().max(1024);
        if has_many_dead || self.words.needs_compaction() || self.spaces.needs_compaction() {
            self.compact();
        }
    }

    /// Counts the slots of memories that were replaced or deleted.
    pub fn dead_entries(&self) -> usize {
        self.table.packed.len() - self.table.stored()
    }

    /// Whether it still holds anything of a memory that was replaced or deleted.
    pub fn has_dead_data(&self) -> bool {
        self.dead_entries() > 0 || self.spaces.has_dead_pieces()
    }

    pub fn compact(&mut self) {
        let mut new_slots = vec![DEAD; self.table.packed.len()];
        self.table.live.iter().zip(0..).for_each(|(old, new)| new_slots[old as usize] = new);
        self.table = std::mem::take(&mut self.table).compacted();
        self.turns = Turns::of(&self.table);
        self.words.compact(&new_slots);
        self.spaces.compact(&new_slots);
        for queue in &mut self.backlog {
            *queue = queue.iter().map(|slot| new_slots[slot as usize]).collect();
        }
    }

    pub fn backlog(&self, long: bool) -> &RoaringBitmap {
        &self.backlog[usize::from(long)]
    }

    pub fn unembedded(&self, within: &RoaringBitmap) -> RoaringBitmap {
        (&self.backlog[0] | &self.backlog[1]) & within
    }

    /// Returns each vector space, with the memories that have vectors in it.
    pub fn spaces(&self) -> impl Iterator<Item = (&SpaceId, &RoaringBitmap)> {
        self.spaces.all()
    }
}
