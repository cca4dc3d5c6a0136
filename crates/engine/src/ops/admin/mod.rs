//! The operations that manage the daemon: tokens, quotas, keys, compaction, checks and settings.

pub mod access;
pub mod erasure;
pub mod quota;
pub mod reconfigure;
pub mod rotation;
pub mod verify;
