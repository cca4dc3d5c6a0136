//! The keys of the log. Records and entries of the change log share one index, under different prefixes.

use smallvec::SmallVec;

/// A memory's key fits in place, so that searching a tree of keys follows no pointers.
pub type Key = SmallVec<[u8; 40]>;

const RECORD: u8 = b'r';
const CHANGE: u8 = b'c';

/// This is above every key.
pub const END_OF_KEYS: &[u8] = &[u8::MAX];

fn joined(start: &[u8], end: &[u8]) -> Key {
    let mut key = Key::from_slice(start);
    key.extend_from_slice(end);
    key
}

pub fn record_key(key: &[u8]) -> Key {
    joined(&[RECORD], key)
}

/// Returns the record's own key, unless `key` belongs to the change log.
pub fn record_of(key: &[u8]) -> Option<&[u8]> {
    key.strip_prefix(&[RECORD])
}

pub fn change_key(revision: u64) -> Key {
    joined(&[CHANGE], &revision.to_be_bytes())
}

/// Returns the lowest key above `key`.
pub fn successor(key: &[u8]) -> Key {
    joined(key, &[0])
}
