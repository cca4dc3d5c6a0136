//! The vector index. A search scans one-bit codes, and then compares the best of them by four-bit codes.
//!
//! A memory has one vector for each piece of its text, so codes are numbered by piece.

mod codes;
mod kernels;
mod rotation;
mod scan;
mod search;
mod signs;
mod space;
mod space_id;
mod spaces;

pub use self::codes::{Codes, RotatedVector};
pub use self::rotation::{cosine, unit};
pub use self::scan::Bounds;
pub use self::search::{VectorSearch, top_candidates};
pub use self::space::SavedSpace;
pub use self::space_id::SpaceId;
pub use self::spaces::VectorIndex;
