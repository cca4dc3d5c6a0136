//! Brings memories into step with files and folders of notes, for `memoryd import` and for the daemon's sources.
//!
//! It depends on `memoryd-formats` and `memoryd-protocol`, and its file operations block. Start at [`Folder::scan`]
//! and [`Syncer`]. The daemon's `notes.sync` decides what becomes of each note.

mod file;
mod folder;
mod renames;
mod syncer;

pub use crate::file::read_file;
pub use crate::folder::Folder;
pub use crate::syncer::{NoteStore, Syncer};
