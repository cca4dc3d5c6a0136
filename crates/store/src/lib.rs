//! The contract between the engine and the backends that store its sealed records.
//!
//! This crate depends on no other memoryd crate. Start at [`Backend`]; [`conformance`] is the suite that
//! every backend passes. A backend sees only opaque bytes, so it never searches, filters or expires anything.

mod backend;
mod commit;
pub mod conformance;
mod error;
mod graph;
mod guarded;
mod records;
mod salvage;

pub use backend::*;
pub use commit::*;
pub use error::{Error, Result};
pub use graph::*;
pub use guarded::*;
pub use records::*;
pub use salvage::SalvageSource;
