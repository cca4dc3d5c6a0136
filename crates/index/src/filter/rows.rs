//! The rows that a filter reads, and the slots that it selects from them.

use memoryd_protocol::Name;
use roaring::RoaringBitmap;

use super::field::RowSource;
use crate::groups::Groups;
use crate::{Row, Slot};

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// An entry is `None` where a memory was replaced or deleted.
    pub by_slot: &'a [Option<Row>],
    pub indexed_paths: &'a [Name],
    pub sessions: &'a Groups<Name>,
}

impl<'a> Rows<'a> {
    /// `slot` must be live.
    pub fn source(self, slot: Slot) -> RowSource<'a> {
        let row = self.by_slot[slot as usize].as_ref().expect("only live slots are filtered");
        RowSource(row, self.indexed_paths)
    }
}

/// The visible memories that match a selection.
#[derive(Debug, Default)]
pub struct Selected {
    pub matches: RoaringBitmap,
    /// The memories whose records must be read to decide whether they match.
    pub undecided: RoaringBitmap,
}
