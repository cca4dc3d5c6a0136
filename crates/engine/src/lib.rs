//! The rules of memory: what a write changes, what a read sees, and what happens in the background.
//!
//! Depends on protocol, store, seal, index and embed, and on no particular backend. Start at [`Engine`].
//! A write goes `write` → `writer` → `transaction` → `commit`; a read picks from the index in `read`,
//! then opens its records through a `vault`. What other daemons write comes in through `sharing`.

mod access;
mod agenda;
mod background;
mod backup;
mod cache;
mod clock;
mod commit;
mod config;
mod context;
mod discovery;
mod engine;
mod erasure;
mod events;
mod failure;
mod figures;
mod graph;
mod info;
mod ledger;
mod lifetime;
mod migrate;
mod policy;
mod quota;
mod read;
mod reconfigure;
mod record;
mod register;
mod reseal;
mod rotation;
mod sharing;
mod store;
mod transaction;
mod users;
mod vault;
mod verify;
mod watch;
mod write;
mod writer;

pub use access::{Credential, Grant};
pub use backup::{Salvaged, Transfer, salvage};
pub use clock::Clock;
pub use config::{Config, Retention};
pub use engine::{Caller, Engine, READS_IN_PLACE, Setup, StoreSetup};
pub use figures::{ConnectionGuard, Distribution, Health, Stopwatch};
pub use migrate::{OfflineStore, Progress, TierContents};
pub use rotation::KeyHome;
pub use sharing::Freshness;
pub use store::check_durability;
pub use watch::Watcher;
pub use write::{Prepared, Write};
pub use writer::Dispatch;
