//! One user's indexes: filter columns, keywords and vectors, and the ranking that combines them.
//!
//! This crate depends only on `memoryd-protocol`, and has no I/O and no async code. Start at [`Index`]. The
//! index is a cache of the records. When it does not hold enough to decide about a memory, it returns that
//! memory for the caller to read.

mod cached_value;
mod column;
mod filter;
mod groups;
mod index;
mod packed_rows;
mod part;
mod path;
mod period;
mod rank;
mod row;
mod sessions;
mod slot;
mod snapshot;
mod sorted_slots;
mod table;
mod top_k;
mod turns;
mod value_counts;
mod vectors;
mod words;

pub use filter::{Criteria, Filter, Selected};
pub use index::{Entry, Index, Vectors};
pub use part::{PartId, Snapshot};
pub use path::at_path;
pub use period::Period;
pub use rank::{Candidate, LEAST_RELEVANT, Later, Relation, SearchRequest, apply_recency, chance_score};
pub use row::{DerivedFields, ExpiryCause, Row, Scope, TimePosition, VersionRef};
pub use slot::Slot;
pub use snapshot::SNAPSHOT_FORMAT;
pub use table::{EvictionRank, Priority, Table, Timeline};
pub use value_counts::ValueCounts;
pub use vectors::{Codes, SpaceId, cosine, unit};
pub use words::{Excerpt, Query, Terms, is_not_english};
