//! What goes over the socket: memories, requests, replies, error codes and frames.
//!
//! Depends on no other memoryd crate and does no I/O. Start at [`for_each_operation`], which declares
//! every operation once; [`Decode`] is the strict reader behind every argument.

mod access;
mod admin;
mod analytics;
mod context;
mod custody;
mod cypher;
mod decode;
mod digest;
mod error;
mod explanation;
pub mod frame;
mod id;
pub mod limits;
mod link;
mod memory;
mod name;
mod operation;
mod packed;
mod preferences;
mod raw;
mod read;
mod session;
mod stats;
mod stored;
mod vector;
mod watch;
mod write;

pub use access::*;
pub use admin::*;
pub use analytics::*;
pub use context::*;
pub use custody::*;
pub use cypher::*;
pub use decode::{Decode, Entries, Member};
pub use digest::Digest;
pub use error::{Code, Error, Result};
pub use explanation::Explanation;
pub use id::Id;
pub use link::*;
pub use memory::*;
pub use name::{Name, UserId};
pub use operation::{Operation, Request};
pub use packed::{JSON_ESCAPE, Meta, Packed};
pub use preferences::*;
pub use raw::{Raw, Token};
pub use read::*;
pub use session::*;
pub use stats::*;
pub use vector::Vector;
pub use watch::*;
pub use write::*;

/// The version that `hello` agrees on.
pub const PROTOCOL_VERSION: u64 = 1;
