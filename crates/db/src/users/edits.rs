//! The changes that a commit makes to a user's index, whichever daemon made the commit.

use std::sync::Arc;

use memoryd_index::{Codes, Entry, Index, Row, Vectors, VersionRef};
use memoryd_protocol::{Id, Tier};
use memoryd_records::{Policy, Record, VectorRecord};
use parking_lot::Mutex;

/// Words take many times the RAM of their text, so beyond this many bytes they are found one memory at a time.
const PREPARED_BYTES: u64 = 4 << 20;
const EDITS_IN_A_CHUNK: usize = 32;

/// A memory whose words and codes are still to be found.
pub(crate) struct Unprepared {
    pub record: Record,
    pub row: Row,
    /// The caller's own vector, which takes the place of `vectors`.
    pub own_vector: Option<VectorRecord>,
    pub vectors: Vectors,
}

impl Unprepared {
    fn entry(self, policy: &Policy) -> Entry {
        let codes = self.own_vector.and_then(|vector| vector.codes().ok());
        Entry {
            terms: self.record.terms(policy),
            row: self.row,
            vectors: codes.map_or(self.vectors, Vectors::New),
        }
    }
}

/// A commit's edits for one index. One thread can prepare them while another waits for the disk.
///
/// They are locked in chunks, so that the first can be applied while the last are still being prepared.
#[derive(Clone)]
pub(crate) struct Edits(Arc<[Mutex<Vec<IndexEdit>>]>);

impl Edits {
    pub fn new(edits: Vec<IndexEdit>) -> Self {
        let chunks = edits.len().div_ceil(EDITS_IN_A_CHUNK);
        let mut edits = edits.into_iter();
        Self((0..chunks).map(|_| Mutex::new(edits.by_ref().take(EDITS_IN_A_CHUNK).collect())).collect())
    }

    /// Does the work that needs no index, so that the user's reads wait less. A second call does nothing.
    pub fn prepare(&self, policy: &Policy) {
        let mut bytes = 0;
        let mut prepare = |edit| match edit {
            IndexEdit::Put(entry) => {
                bytes += u64::from(entry.row.derived.bytes);
                IndexEdit::Put(entry)
            }
            IndexEdit::Unprepared(memory) if bytes < PREPARED_BYTES => {
                bytes += memory.record.bytes;
                IndexEdit::Put(Box::new(memory.entry(policy)))
            }
            other => other,
        };
        for chunk in self.0.iter() {
            let mut edits = chunk.lock();
            *edits = std::mem::take(&mut *edits).into_iter().map(&mut prepare).collect();
        }
    }

    /// Waits at each chunk that is being prepared.
    pub fn take(&self) -> impl Iterator<Item = IndexEdit> {
        self.0.iter().flat_map(|chunk| std::mem::take(&mut *chunk.lock()))
    }
}

pub(crate) enum IndexEdit {
    Put(Box<Entry>),
    Unprepared(Box<Unprepared>),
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
            IndexEdit::Unprepared(memory) => self.put(index, memory.entry(policy)),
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
