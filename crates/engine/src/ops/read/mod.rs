//! The operations that read memories. [`get`] is the shortest.

pub mod analytics;
pub mod cypher;
pub mod get;
pub mod history;
pub mod list;
pub mod note_files;
pub mod recall;
pub mod related;
pub mod rerank;
pub mod search;
pub mod select;
pub mod sessions;
