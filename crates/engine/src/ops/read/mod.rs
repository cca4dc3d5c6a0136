//! The operations that read memories. [`get`] is the shortest.

pub mod analytics;
pub mod conflicts;
pub mod cypher;
pub mod forget_preview;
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
