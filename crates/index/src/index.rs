//! Keeps the table, the words and the vectors in step.

use memoryd_protocol::{Digest, Id, Name};
use roaring::RoaringBitmap;

use crate::vectors::Spaces;
use crate::words::Words;
use crate::{Codes, DEAD, Row, Slot, SpaceId, Table, Terms, Turns};

/// A memory, made ready so that putting it in the index is quick.
pub struct Entry {
    pub row: Row,
    pub terms: Terms,
    pub vectors: Vectors,
}

pub enum Vectors {
    None,
    /// Those that the memory with this id has now.
    Unchanged,
    New(Codes),
}

pub struct Index {
    pub(crate) table: Table,
    pub(crate) words: Words,
    pub(crate) spaces: Spaces,
    pub(crate) turns: Turns,
    /// The memories that the daemon has yet to embed: the short ones, then the long.
    backlog: [RoaringBitmap; 2],
}

impl Index {
    /// Every row that it is given must have been made with the same `indexed_paths`.
    pub fn new(indexed_paths: Vec<Name>) -> Self {
        let table = Table::new(indexed_paths);
        Self {
            table,
            words: Words::default(),
            spaces: Spaces::default(),
            turns: Turns::default(),
            backlog: Default::default(),
        }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Adds a memory, in place of any with its id.
    pub fn put(&mut self, entry: Entry) {
        let old = self.vacate(entry.row.id);
        let slot = self.push_row(entry.row);
        self.words.push(entry.terms);
        match (entry.vectors, old) {
            (Vectors::Unchanged, Some(old)) => self.spaces.hand_over(old, slot),
            (Vectors::New(codes), _) => self.spaces.insert(slot, codes),
            _ => {}
        }
        if let Some(old) = old {
            self.spaces.remove(old);
        }
        self.join_backlog_if_due(slot);
        self.compact_if_wasteful();
    }

    pub(crate) fn push_row(&mut self, row: Row) -> Slot {
        let slot = self.table.push(row);
        self.turns.push(slot, self.table.row(slot));
        slot
    }

    pub(crate) fn join_backlog_if_due(&mut self, slot: Slot) {
        let books = self.table.row(slot).books;
        if books.embeds.is_some() && !self.has_vectors(slot) {
            self.backlog[usize::from(books.is_long)].insert(slot);
        }
    }

    pub fn has_vectors(&self, slot: Slot) -> bool {
        self.spaces.of(slot).is_some()
    }

    /// Whether the memory is indexed under as many words as `terms` has.
    pub fn has_length_of(&self, slot: Slot, terms: &Terms) -> bool {
        self.words.has_length_of(slot, terms)
    }

    /// Gives a memory its vectors, in place of any that it has.
    pub fn set_vectors(&mut self, id: Id, codes: Codes) {
        let Some(slot) = self.table.slot(id) else { return };
        self.leave_backlog(slot);
        self.spaces.remove(slot);
        self.spaces.insert(slot, codes);
    }

    /// Takes a memory out of the backlog until the index is next loaded, if its text is still that one.
    pub fn give_up_embedding(&mut self, id: Id, text: Digest) {
        if let Some(slot) =
            self.table.slot(id).filter(|&slot| self.table.row(slot).books.embeds == Some(text))
        {
            self.leave_backlog(slot);
        }
    }

    pub fn remove(&mut self, id: Id) {
        if let Some(slot) = self.vacate(id) {
            self.spaces.remove(slot);
            self.compact_if_wasteful();
        }
    }

    /// Takes a memory out of everything but the vectors, which its successor may want.
    fn vacate(&mut self, id: Id) -> Option<Slot> {
        let slot = self.table.slot(id)?;
        self.turns.remove(slot, self.table.row(slot));
        self.table.remove(id);
        self.words.remove(slot);
        self.leave_backlog(slot);
        Some(slot)
    }

    fn leave_backlog(&mut self, slot: Slot) {
        for lane in &mut self.backlog {
            lane.remove(slot);
        }
    }

    /// Closes the gaps once they rival the live entries, so each write pays a constant share of it.
    fn compact_if_wasteful(&mut self) {
        let has_many_gaps = self.dead_entries() > self.table.stored().max(1024);
        if has_many_gaps || self.words.is_wasteful() || self.spaces.is_wasteful() {
            self.compact();
        }
    }

    /// The slots of memories that were replaced or deleted.
    pub fn dead_entries(&self) -> usize {
        self.table.slots().len() - self.table.stored()
    }

    pub fn compact(&mut self) {
        let rows = self.table.take_rows();
        self.turns = Turns::default();
        let moved_to: Vec<Slot> =
            rows.into_iter().map(|row| row.map_or(DEAD, |row| self.push_row(row))).collect();
        self.words.compact(&moved_to);
        self.spaces.compact(&moved_to);
        for lane in &mut self.backlog {
            *lane = lane.iter().map(|slot| moved_to[slot as usize]).collect();
        }
    }

    pub fn backlog(&self, long: bool) -> &RoaringBitmap {
        &self.backlog[usize::from(long)]
    }

    pub fn unembedded(&self, within: &RoaringBitmap) -> RoaringBitmap {
        (&self.backlog[0] | &self.backlog[1]) & within
    }

    /// Each model and size that has vectors, with the memories that have them.
    pub fn spaces(&self) -> impl Iterator<Item = (&SpaceId, &RoaringBitmap)> {
        self.spaces.all()
    }
}
