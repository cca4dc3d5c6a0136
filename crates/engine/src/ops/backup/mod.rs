//! Backups, archives and restores. The engine seals and opens them, and its caller moves the bytes.

pub mod admit;
pub mod archive;
pub mod chunk_reader;
pub mod job;
pub mod restore;
