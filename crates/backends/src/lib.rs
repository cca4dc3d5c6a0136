//! The storage backends, each in its own module.
//!
//! This crate depends only on `memoryd-store`. Start at [`BackendSpec`]; `memory` is the shortest complete
//! backend.

mod disk;
mod encoding;
mod format1;
#[cfg(feature = "graph")]
mod graph;
mod keyring_file;
mod log;
mod memory;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "remote")]
mod remote;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod revision_field;
mod server_url;
mod spec;
#[cfg(feature = "sqlite")]
mod sqlite;

pub use memory::MemoryBackend;
pub use spec::{BackendSpec, missing_feature, salvage};
