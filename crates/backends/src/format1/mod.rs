//! Reads the `sled` and `file` stores of format 1, and migrates them to the log.

mod file;
mod migrate;
mod sled;
mod store;

pub use self::migrate::{has_sled_store, migrate};
pub use self::sled::read as read_sled;
