//! A watcher's place in the change logs, and the text that a client keeps for it.
//!
//! The text is encrypted and has a fixed length, because revisions count every user's commits.

use memoryd_protocol::{Error, Name, Result};
use memoryd_records::{Store, Stores};
use memoryd_seal::Compression;

/// A position has no backend key, so this is authenticated with it instead.
const CONTEXT: &[u8] = b"watch position";

/// The next event to read in one store: a commit, a user's entry in it, and an event in that.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Cursor {
    pub revision: u64,
    pub entry: usize,
    pub event: usize,
}

impl Cursor {
    pub fn after(revision: u64) -> Self {
        Self { revision: revision + 1, ..Self::default() }
    }
}

pub fn write_position(stores: &Stores, cursors: &[Cursor]) -> Name {
    let numbers =
        |(store, at): (&Store, &Cursor)| [store.id.into(), at.revision, at.entry as u64, at.event as u64];
    let plain: Vec<u8> = stores.iter().zip(cursors).flat_map(numbers).flat_map(u64::to_be_bytes).collect();
    let uncompressed = Compression { level: 0, ..Compression::default() };
    hex::encode(stores.home().keyring().store().seal(CONTEXT, &plain, uncompressed).into_bytes()).into()
}

/// Returns `None` if the position belongs to other stores, or was given by an earlier version.
pub fn read_position(stores: &Stores, position: &str) -> Result<Option<Vec<Cursor>>> {
    if position.is_empty() || !position.chars().all(|c| c.is_ascii_hexdigit() || matches!(c, '.' | '_')) {
        return Err(Error::invalid("`position` is not one that `watch` gave"));
    }
    Ok(open(stores, position))
}

fn open(stores: &Stores, position: &str) -> Option<Vec<Cursor>> {
    let plain = stores.home().keyring().store().open(CONTEXT, &hex::decode(position).ok()?).ok()?;
    let numbers: Vec<u64> = plain.as_chunks().0.iter().map(|bytes| u64::from_be_bytes(*bytes)).collect();
    let parts = Some(numbers.as_chunks().0).filter(|parts| parts.len() == stores.len())?;
    let cursor = |(&[id, revision, entry, event], store): (&[u64; 4], &Store)| {
        let is_ours = id == u64::from(store.id) && revision <= store.head().revision + 1;
        is_ours.then_some(Cursor { revision, entry: entry as usize, event: event as usize })
    };
    parts.iter().zip(stores.iter()).map(cursor).collect()
}
