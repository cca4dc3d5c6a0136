//! The keys of the log. Records and entries of the change log share one index, under different prefixes.

pub type Key = Vec<u8>;

const RECORD: u8 = b'r';
const CHANGE: u8 = b'c';

/// This is above every key.
pub const END_OF_KEYS: &[u8] = &[u8::MAX];

pub fn record_key(key: &[u8]) -> Key {
    [&[RECORD], key].concat()
}

/// Returns the record's own key, unless `key` belongs to the change log.
pub fn record_of(key: &[u8]) -> Option<&[u8]> {
    key.strip_prefix(&[RECORD])
}

pub fn change_key(revision: u64) -> Key {
    [&[CHANGE][..], &revision.to_be_bytes()].concat()
}

/// Returns the lowest key above `key`.
pub fn successor(key: &[u8]) -> Key {
    [key, &[0]].concat()
}
