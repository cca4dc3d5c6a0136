//! One user's indexes: filter columns, words and vectors, and the ranking that fuses them.
//!
//! Depends on `memoryd-protocol` alone, with no I/O and no async. Start at [`Index`]. It is a cache of
//! the records, so anything that it cannot tell from what it holds, it hands back to be read.

mod best;
mod filter;
mod groups;
mod index;
mod period;
mod rank;
mod row;
mod snapshot;
mod table;
mod turns;
mod vectors;
mod words;

pub use filter::{Criteria, Filter, Tally, at_path};
pub use index::{Entry, Index, Vectors};
pub use period::Period;
pub use rank::{Candidate, Probe, cosine, weigh};
pub use row::{Bookkeeping, Ending, Row, Scope, VersionRef};
pub use snapshot::SNAPSHOT_FORMAT;
pub use table::{Position, Selected, Table, Timeline};
use turns::Turns;
pub use vectors::{Codes, SpaceId, unit};
pub use words::{Query, Terms};

/// A memory's place in the index's arrays. It is valid only until the index next changes.
pub type Slot = u32;

/// Marks what belonged to a memory that has been replaced or deleted.
const DEAD: u32 = u32::MAX;
