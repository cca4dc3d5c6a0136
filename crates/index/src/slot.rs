//! The dense numbers by which the index refers to memories.

/// A memory's position in the index's arrays. It is valid only until the index next changes.
pub type Slot = u32;

/// Marks an entry whose memory has been replaced or deleted.
pub const DEAD: u32 = u32::MAX;
