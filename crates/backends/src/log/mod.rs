//! The `sled` and `file` backends: one append-only log in segments, and an index of its keys.
//!
//! The log alone holds the store. The two backends differ only in where they keep the index, which can always
//! be built again from the log. Start at `store`; `docs/storage.md` describes the format.

mod appender;
mod backend;
mod compaction;
mod create;
mod entry;
mod folder;
pub mod head_file;
mod index;
mod key_index;
mod keys;
mod load;
mod position;
mod replay;
mod salvage;
mod segments;
mod sled;
mod store;

pub use self::backend::{LogBackend, stored_keyring};
pub use self::create::create;
pub use self::folder::{Folder, IndexKind};
pub use self::salvage::salvage;
