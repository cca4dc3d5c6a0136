//! What the daemon reports about itself: `info`, `stats` and the health check. None of it is stored.

pub mod connections;
pub mod health;
pub mod info;
pub mod size_stats;
pub mod state;
pub mod stats;
pub mod stopwatch;
