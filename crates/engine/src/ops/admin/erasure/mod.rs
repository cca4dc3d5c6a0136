//! Makes deletions final: live records are sealed under new keys, and the old keys are destroyed.
//!
//! Each user's pending work records how far their erasure has come, and old keys stay until no record needs
//! them. So an erasure can be interrupted at any step, and go on from there. Start at [`erase`].

mod compaction;
mod keys;
mod pass;

pub use compaction::compact;
pub use keys::add_keys;
pub use pass::{erase, finish_erasure};
