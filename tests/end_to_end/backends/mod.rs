//! The backends. `scripts/test-backend` runs `any` and `graph` on each; the others start their own servers.

mod any;
#[cfg(feature = "neo4j")]
mod cluster;
mod file;
mod graph;
mod migrate;
mod servers;
mod sharing;
