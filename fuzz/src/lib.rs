//! Fuzz targets for the parsers of outside input.
//!
//! `scripts/soak` runs them under libFuzzer, starting from [`seeds`]. The tests run them on seeded mutations.

mod parsers;
mod sample;
pub mod seeds;

pub use parsers::{backups, filters, frames, import_lines};
