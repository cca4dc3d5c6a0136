//! The header and the limits, which the reader and the writer share.

pub(crate) const MAGIC: &[u8; 14] = b"memoryd backup";
/// Format 1 differs only in its keyring, and in that an archive has no links that lead to its memories.
pub(crate) const FORMAT: u8 = 2;

/// The header holds the magic bytes, the format and the kind.
pub const HEADER_BYTES: usize = MAGIC.len() + 2;
/// This leaves room for the largest memory and its embedding, in a chunk that is already of the usual size.
pub(crate) const MAX_CHUNK_BYTES: usize = 40 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Kind {
    Backup = b'b',
    /// A backup whose memories are deleted from the store, so it is their only copy.
    Archive = b'a',
}

impl Kind {
    pub(crate) fn header(self) -> Vec<u8> {
        [&MAGIC[..], &[FORMAT, self as u8]].concat()
    }

    /// Returns the kind of the file that starts with these bytes, or `None` if it is not a backup.
    pub fn of(start: &[u8]) -> Option<Self> {
        let [1..=FORMAT, kind, ..] = start.strip_prefix(MAGIC)? else { return None };
        [Self::Backup, Self::Archive].into_iter().find(|&known| known as u8 == *kind)
    }
}

/// Returns the bytes that are authenticated with a chunk, so that no chunk can be dropped, repeated or moved.
pub(crate) fn chunk_context(header: &[u8], number: u64) -> Vec<u8> {
    [header, &number.to_be_bytes()].concat()
}
