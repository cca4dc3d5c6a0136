//! The header and the limits, which the reader and the writer share.

pub(crate) const MAGIC: &[u8; 14] = b"memoryd backup";
pub(crate) const FORMAT: u8 = 1;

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
        [Self::Backup, Self::Archive].into_iter().find(|kind| start.starts_with(&kind.header()))
    }

    /// Returns the bytes that are authenticated with a chunk, so that no chunk can be dropped, repeated or
    /// moved.
    pub(crate) fn chunk_context(self, number: u64) -> Vec<u8> {
        [self.header(), number.to_be_bytes().into()].concat()
    }
}
