//! Saves an index as bytes, which load much faster than the index can be rebuilt from the records.

use memoryd_protocol::Name;
use serde::{Deserialize, Serialize};

use crate::slot::DEAD;
use crate::vectors::{SavedSpace, VectorIndex};
use crate::words::{KeywordIndex, SavedKeywords};
use crate::{Index, Row, Slot};

/// Increase this with any change to rows, terms or codes. A snapshot in another format is ignored.
pub const SNAPSHOT_FORMAT: u64 = 4;

#[derive(Serialize, Deserialize)]
struct Saved<'a, R>(Vec<R>, #[serde(borrow)] SavedKeywords<'a>, Vec<SavedSpace>);

impl Index {
    /// The snapshot contains no data from memories that were replaced or deleted.
    pub fn to_snapshot(&self) -> Vec<u8> {
        let mut next = 0..;
        let renumber = |row: &Option<Row>| row.as_ref().and_then(|_| next.next()).unwrap_or(DEAD);
        let new_slots: Vec<Slot> = self.table.slots().iter().map(renumber).collect();
        let saved =
            Saved(self.table.all().collect(), self.words.save(&new_slots), self.spaces.save(&new_slots));
        rmp_serde::to_vec(&saved).expect("an index always encodes into a Vec")
    }

    pub fn from_snapshot(bytes: &[u8], indexed_paths: Vec<Name>) -> Option<Self> {
        let Saved::<Row>(rows, words, spaces) = rmp_serde::from_slice(bytes).ok()?;
        let mut index = Self::new(indexed_paths);
        (index.words, index.spaces) = std::thread::scope(|scope| {
            let restoring = scope.spawn(|| (KeywordIndex::restore(words), VectorIndex::restore(spaces)));
            for row in rows {
                index.push_row(row);
            }
            restoring.join().ok()
        })?;
        for slot in 0..index.table.stored() as Slot {
            index.add_to_backlog_if_unembedded(slot);
        }
        Some(index)
    }
}
