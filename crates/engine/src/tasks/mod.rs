//! The work that no request waits for. Start at [`supervisor`].

pub mod compression;
pub mod discovery;
pub mod embedding;
pub mod erasure;
pub mod expiry;
pub mod follow;
pub mod indexes;
pub mod leases;
pub mod run;
pub mod status;
pub mod supervisor;
