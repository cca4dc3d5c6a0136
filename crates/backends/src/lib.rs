//! The storage backends, each in its own module.
//!
//! This crate depends only on `memoryd-store`. Start at [`Choice`]; `memory` is the shortest complete
//! backend.

mod address;
mod choice;
mod disk;
mod encoding;
mod file;
#[cfg(feature = "graph")]
mod graph;
mod memory;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "remote")]
mod remote;
mod sled;
#[cfg(feature = "sqlite")]
mod sqlite;

pub use choice::{Choice, missing_feature};
pub use memory::MemoryBackend;

pub use self::sled::salvage;
