//! The backup format: a header, the backup's own keyring under the master key, and numbered sealed chunks.
//!
//! This crate depends on `memoryd-protocol` and `memoryd-seal`, and does no I/O. Start at [`Writer`] and
//! [`Reader`]; `docs/storage.md` describes the layout.

mod chunk;
mod format;
mod reader;
mod writer;

pub use chunk::{Chunk, Embedding, Origin, Saved, SavedLink, SavedMemory};
pub use format::{HEADER_BYTES, Kind};
pub use reader::Reader;
pub use writer::Writer;
