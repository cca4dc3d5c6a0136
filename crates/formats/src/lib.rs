//! Reads memories from files: memoryd's own exports, other programs' files, and notes.
//!
//! It depends only on `memoryd-protocol`, `memoryd-graph` and `memoryd-secrets`. Start at [`Format::of`] and
//! [`read`]. Each other program's format has a module that converts its records to memoryd's own JSON, which
//! `jsonl` then checks. [`notes::read`] reads a file whose memories are kept in step with it.

mod chats;
mod dates;
mod fields;
mod format;
pub mod graph;
mod items;
mod json;
mod json_list;
pub mod jsonl;
mod mem0;
pub mod notes;
mod objects;
mod options;
mod parsed;
mod position;
mod prism;
mod records;
mod secrets;
mod settings;
mod table;
mod text;

pub use crate::dates::{parse_as_of, parse_exact};
pub use crate::format::Format;
pub use crate::items::{ImportItem, ImportedMemory, read};
pub use crate::json::parse_json;
pub use crate::options::{DateOrder, Encoding, Options};
pub use crate::position::Position;
pub use crate::settings::UserSettings;
pub use crate::text::decoded;
