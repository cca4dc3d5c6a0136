//! An index as bytes, which load much faster than the records that it was built from.

use memoryd_protocol::Name;
use serde::{Deserialize, Serialize};

use crate::vectors::{SavedSpace, Spaces};
use crate::words::{SavedWords, Words};
use crate::{DEAD, Index, Row, Slot};

/// Rises with any change to rows, terms or codes. A snapshot of another format is not used.
pub const SNAPSHOT_FORMAT: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Saved<'a, R>(Vec<R>, #[serde(borrow)] SavedWords<'a>, Vec<SavedSpace>);

impl Index {
    /// Holds nothing of memories that were replaced or deleted.
    pub fn to_snapshot(&self) -> Vec<u8> {
        let mut next = 0..;
        let renumber = |row: &Option<Row>| row.as_ref().and_then(|_| next.next()).unwrap_or(DEAD);
        let moved_to: Vec<Slot> = self.table.slots().iter().map(renumber).collect();
        let saved =
            Saved(self.table.all().collect(), self.words.save(&moved_to), self.spaces.save(&moved_to));
        rmp_serde::to_vec(&saved).expect("an index always encodes into a Vec")
    }

    pub fn from_snapshot(bytes: &[u8], indexed_paths: Vec<Name>) -> Option<Self> {
        let Saved::<Row>(rows, words, spaces) = rmp_serde::from_slice(bytes).ok()?;
        let mut index = Self::new(indexed_paths);
        (index.words, index.spaces) = std::thread::scope(|scope| {
            let restoring = scope.spawn(|| (Words::restore(words), Spaces::restore(spaces)));
            rows.into_iter().for_each(|row| _ = index.push_row(row));
            restoring.join().ok()
        })?;
        (0..index.table.stored() as Slot).for_each(|slot| index.join_backlog_if_due(slot));
        Some(index)
    }
}
