//! The backup format: a header, keys of its own under the master key, and numbered sealed chunks.
//!
//! Depends on protocol and seal, and does no I/O. Start at [`Writer`] and [`Reader`]; `docs/storage.md`
//! has the layout.

mod chunk;
mod reader;
mod writer;

pub use chunk::{Chunk, Embedding, Origin, Saved, SavedMemory};
pub use reader::Reader;
pub use writer::Writer;

const MAGIC: &[u8; 14] = b"memoryd backup";
const FORMAT: u8 = 1;

/// The magic, the format and the kind.
pub const HEADER_BYTES: usize = MAGIC.len() + 2;
/// Room for the largest memory with its embedding, after a chunk's usual size of others.
const CHUNK_BYTES: usize = 40 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Kind {
    Backup = b'b',
    /// The only copy of its memories.
    Archive = b'a',
}

impl Kind {
    fn header(self) -> Vec<u8> {
        [&MAGIC[..], &[FORMAT, self as u8]].concat()
    }

    /// Of a file that starts with these bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        [Self::Backup, Self::Archive].into_iter().find(|kind| start.starts_with(&kind.header()))
    }

    /// Authenticated with each chunk, so that none can be dropped, repeated or moved.
    fn place(self, number: u64) -> Vec<u8> {
        [self.header(), number.to_be_bytes().into()].concat()
    }
}
