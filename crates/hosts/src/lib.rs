//! What is particular to each coding agent's host: its hook events, its transcripts and its settings files.
//!
//! It never talks to the daemon. Start at [`Host`]. An [`Event`] and a [`Transcript`] both give [`Turn`]s, and a turn
//! has the same identity from either, so it is stored only once.

mod edits;
mod event;
mod host;
pub mod settings;
mod text;
mod transcript;
mod turn;

pub use crate::event::{Action, Event};
pub use crate::host::Host;
pub use crate::text::as_notes;
pub use crate::transcript::{Line, Transcript, latest_summary};
pub use crate::turn::{Role, Turn};
