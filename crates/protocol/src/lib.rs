//! The types that go over the socket: memories, requests, replies, error codes and frames.
//!
//! This crate depends on no other memoryd crate and does no I/O. Start at [`for_each_operation`], which
//! declares every operation once; [`Decode`] is the strict reader of every argument.

mod access;
mod admin;
mod analytics;
mod backup;
mod checks;
mod context;
mod cypher;
mod decode;
mod deserialize;
mod digest;
mod encoding;
mod error;
mod explanation;
pub mod frame;
mod id;
mod keys;
pub mod limits;
mod link;
mod memory;
mod name;
mod note_origin;
mod notes;
mod operation;
mod packed;
mod preferences;
mod project;
mod raw;
mod read;
mod review;
mod selection;
mod session;
mod short_fields;
mod stats;
mod time;
mod unset;
mod vector;
mod watch;
mod word_enum;
mod write;

pub use access::*;
pub use admin::*;
pub use analytics::*;
pub use backup::*;
pub use context::*;
pub use cypher::*;
pub use decode::{Decode, Entries, Member};
pub use digest::Digest;
pub use error::{Code, Error, Result};
pub use explanation::Explanation;
pub use id::Id;
pub use keys::*;
pub use link::*;
pub use memory::*;
pub use name::{Name, UserId};
pub use note_origin::{Fingerprint, NoteOrigin, note_keys};
pub use notes::*;
pub use operation::{Operation, Request};
pub use packed::{JSON_ESCAPE, Meta, Packed};
pub use preferences::*;
pub use project::*;
pub use raw::{Raw, Token};
pub use read::*;
pub use review::*;
pub use selection::Selection;
pub use session::*;
pub use stats::*;
pub use time::{EARLIEST_TIME, LATEST_TIME, Millis};
pub use unset::Unset;
pub use vector::Vector;
pub use watch::*;
pub use write::*;

/// The version that `hello` agrees on.
pub const PROTOCOL_VERSION: u64 = 1;
