//! The changes that a commit makes to a user's index, whichever daemon made the commit.

use std::sync::Arc;

use memoryd_index::{Codes, Entry, Index, Vectors, VersionRef};
use memoryd_protocol::{Id, Tier};
use memoryd_records::{Policy, Record, VectorRecord};

pub(crate) enum IndexEdit {
    Put(Box<Entry>),
    /// A memory whose words are still to be found. The words of a large batch would not fit in RAM at once.
    Unstemmed(Box<(Record, Vectors)>),
    /// A memory that another daemon wrote, with its vectors if they are the caller's or from this daemon's model.
    Remote(Box<(Record, Option<VectorRecord>)>),
    /// The flag tells whether the memory was deleted on purpose.
    Remove(Id, bool),
    /// Another daemon removed the memory from a store that holds these tiers. It may have moved to another store.
    RemoteRemove(Id, Arc<[Tier]>),
    Embedded(Id, Codes),
}

/// What some edits did to an index.
#[derive(Default)]
pub(crate) struct Applied {
    pub written: Vec<Id>,
    /// Each removed memory, and whether it was deleted on purpose.
    pub removed: Vec<(Id, bool)>,
    pub outdated: Vec<VersionRef>,
}

impl Applied {
    pub fn apply(&mut self, index: &mut Index, policy: &Policy, edit: IndexEdit) {
        match edit {
            IndexEdit::Put(entry) => self.put(index, *entry),
            IndexEdit::Unstemmed(memory) => {
                let (record, vectors) = *memory;
                self.put(index, Entry { vectors, ..record.entry(policy) });
            }
            IndexEdit::Remote(memory) => {
                let (record, vectors) = *memory;
                let entry = record.entry(policy);
                let vectors = vectors.filter(|vectors| vectors.is_valid_for(&entry.row, &vectors.model));
                let codes = vectors.and_then(|vectors| vectors.codes().ok());
                self.put(index, Entry { vectors: codes.map_or(Vectors::None, Vectors::New), ..entry });
            }
            IndexEdit::Remove(id, on_purpose) => self.remove(index, id, on_purpose),
            IndexEdit::RemoteRemove(id, tiers) => {
                if index.table().by_id(id).is_some_and(|row| tiers.contains(&row.tier)) {
                    self.remove(index, id, false);
                }
            }
            IndexEdit::Embedded(id, codes) => index.set_vectors(id, codes),
        }
    }

    fn put(&mut self, index: &mut Index, entry: Entry) {
        self.written.push(entry.row.id);
        self.outdated.extend(index.table().version_of(entry.row.id));
        index.put(entry);
    }

    fn remove(&mut self, index: &mut Index, id: Id, on_purpose: bool) {
        self.removed.push((id, on_purpose));
        self.outdated.extend(index.table().version_of(id));
        index.remove(id);
    }
}
