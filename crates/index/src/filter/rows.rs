//! The rows that a filter reads, and the slots that it selects from them.

use memoryd_protocol::Name;
use roaring::RoaringBitmap;

use super::field::RowSource;
use crate::Slot;
use crate::packed_rows::PackedRows;
use crate::sessions::Sessions;

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub packed: &'a PackedRows,
    pub live: &'a RoaringBitmap,
    pub indexed_paths: &'a [Name],
    pub sessions: &'a Sessions,
}

impl<'a> Rows<'a> {
    pub fn source(self, slot: Slot) -> RowSource<'a> {
        RowSource(self.packed.get(slot), self.indexed_paths)
    }
}

/// The visible memories that match a selection.
#[derive(Debug, Default)]
pub struct Selected {
    pub matches: RoaringBitmap,
    /// The memories whose records must be read to decide whether they match.
    pub undecided: RoaringBitmap,
}
