//! The rules of memory: what a write changes, what a read sees, and what happens in the background.
//!
//! Depends on protocol, store, seal, index and embed, and on no particular backend. Start at [`Engine`].
//! A write goes `write` → `writer` → `transaction` → `commit`; a read picks from the index in `read`,
//! then opens its records through a `vault`.

mod agenda;
mod background;
mod cache;
mod clock;
mod commit;
mod config;
mod context;
mod discovery;
mod engine;
mod failure;
mod info;
mod lifetime;
mod policy;
mod read;
mod record;
mod store;
mod transaction;
mod users;
mod vault;
mod verify;
mod watch;
mod write;
mod writer;

pub use clock::Clock;
pub use config::{Config, Retention};
pub use engine::{Caller, Engine, READS_IN_PLACE, Setup, StoreSetup};
pub use watch::Watcher;
pub use write::{Prepared, Write};
pub use writer::Manner;
