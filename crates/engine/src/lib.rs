//! The rules of memory: what a write changes, what a read sees, and what happens in the background.
//!
//! Depends on protocol, store, seal, index and embed, and on no particular backend. Start at [`Engine`].
//! A write goes `write` → `writer` → `transaction` → `commit`; a read picks from the index in `read`,
//! then opens its records through a `vault`.

mod agenda;
mod awaited;
mod background;
mod clock;
mod commit;
mod engine;
mod failure;
mod info;
mod lifetime;
mod read;
mod record;
mod store;
mod transaction;
mod users;
mod vault;
mod write;
mod writer;

pub use clock::Clock;
pub use engine::{Caller, Engine, Setup, StoreSetup};
pub use write::{Prepared, Write};
