//! The knowledge graph's memories. Each entity or relation is one memory, whose value holds it and whose text
//! lets `recall` find it.
//!
//! This crate depends only on `memoryd-protocol`. Start at [`Entity`]. [`Part`] reads a corrected text back,
//! so that the daemon can keep the text and the value in step.

mod correction;
mod parts;

pub use correction::Part;
pub use parts::{Entity, Relation};
