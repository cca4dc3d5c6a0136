//! The backend key of every record. Changing any of these bytes changes the stored format.

use std::collections::BTreeSet;

use memoryd_protocol::{Id, Result};
use memoryd_seal::Prefix;
use memoryd_store::{Bytes, KEY_BYTES};

/// No record has this key. A commit lists it to tell other daemons that the keyring has changed.
pub const KEYRING_KEY: &[u8] = b"k";
pub const META_KEY: &[u8] = b"s";
pub const ACCESS_TABLE_KEY: &[u8] = b"a";
/// Every user's pending-work key starts with this, so that one scan finds them all.
pub const PENDING_WORK_PREFIX: &[u8] = b"u";

const USER_DATA: &[u8] = b"d";

/// The kinds of a user's records. Within its kind, each record has a 16-byte name, usually a memory's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum RecordKind {
    Fields = b'm',
    LargeValue = b'l',
    Vectors = b'v',
    Receipts = b'r',
    Preferences = b'p',
    Usage = b'a',
    Snapshot = b'i',
    /// The digest of an imported memory that the user has forgotten.
    Tombstone = b'f',
}

impl RecordKind {
    pub const OF_MEMORIES: [Self; 3] = [Self::Fields, Self::LargeValue, Self::Vectors];
    pub const ALL: [Self; 8] = [
        Self::Fields,
        Self::LargeValue,
        Self::Vectors,
        Self::Receipts,
        Self::Preferences,
        Self::Usage,
        Self::Snapshot,
        Self::Tombstone,
    ];

    /// Returns the prefix of the keys of all of a user's records of this kind.
    pub fn key_prefix(self, user: &Prefix) -> Vec<u8> {
        [USER_DATA, user, &[self as u8]].concat()
    }

    pub fn key(self, user: &Prefix, name: Id) -> Bytes {
        Bytes::from([USER_DATA, user, &[self as u8], &name.to_bytes()].concat())
    }
}

pub fn pending_work_key(user: &Prefix) -> Bytes {
    Bytes::from([PENDING_WORK_PREFIX, user].concat())
}

/// Returns the user, kind and name, if `key` belongs to a user's record.
pub fn parse_key(key: &[u8]) -> Option<(&Prefix, RecordKind, Id)> {
    let (user, rest) = key.strip_prefix(USER_DATA)?.split_first_chunk()?;
    let kind = RecordKind::ALL.into_iter().find(|&kind| rest.first() == Some(&(kind as u8)))?;
    Some((user, kind, name_in(key)))
}

/// Returns the name of a numbered record. A record that is the only one of its kind has number 0.
pub fn numbered(number: u64) -> Id {
    Id::from_bytes(u128::from(number).to_be_bytes())
}

pub(crate) fn name_in(key: &[u8]) -> Id {
    Id::from_bytes(key.last_chunk().copied().unwrap_or_default())
}

/// Returns the prefix of all of a user's keys, except the key of their pending work.
pub(crate) fn user_key_prefix(user: &Prefix) -> Vec<u8> {
    [USER_DATA, user].concat()
}

/// Finds the prefix of every user who has a record, without opening any.
///
/// `next_key` returns the first key that starts with its first argument and is above its second.
pub(crate) fn user_prefixes(
    mut next_key: impl FnMut(&[u8], Option<&[u8]>) -> Result<Option<Bytes>>,
) -> Result<BTreeSet<Prefix>> {
    let mut users = BTreeSet::new();
    for start in [PENDING_WORK_PREFIX, USER_DATA] {
        let mut after: Option<Vec<u8>> = None;
        while let Some(key) = next_key(start, after.as_deref())? {
            let mut key = key.into_vec();
            if let Some(&user) = key.get(start.len()..).and_then(<[u8]>::first_chunk) {
                users.insert(user);
                // No kind of record has this byte, so the search skips the rest of the user's records.
                key.truncate(start.len() + size_of::<Prefix>());
                key.resize(KEY_BYTES, u8::MAX);
            }
            after = Some(key);
        }
    }
    Ok(users)
}
