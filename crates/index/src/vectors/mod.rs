//! The vector index. A search scans one-bit codes, and then compares the best of them by eight-bit codes.
//!
//! A memory has one vector for each piece of its text, so codes are numbered by piece.

mod codes;
mod kernels;
mod search;
mod signs;
mod space_id;
mod spaces;

pub use self::codes::{Codes, cosine, unit};
pub use self::search::{Bounds, VectorSearch, top_candidates};
pub use self::space_id::SpaceId;
pub use self::spaces::{SavedSpace, VectorIndex};
