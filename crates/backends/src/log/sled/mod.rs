//! The index of keys in sled.
//!
//! sled's flush does not empty the device's cache, and sled opens damaged files without an error, as an older
//! or partial tree. Nothing that it returns is therefore trusted until it matches the checkpoint file.

mod block;
mod block_cache;
mod checkpoint;
mod index;
mod ranges;
mod tree;

pub use self::index::SledIndex;
