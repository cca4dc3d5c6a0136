//! What each operation means, with the background tasks and the monitoring.
//!
//! The crate depends on db, records, embed and the crates below them, and on no particular backend.
//! Start at [`Engine`]. Each of its methods calls one function in `ops`, `tasks` or `monitor`.

mod engine;
mod models;
mod monitor;
mod ops;
mod tasks;
mod ticker;
mod transfer;

pub use engine::{Engine, Setup};
pub use memoryd_db::{Dispatch, Distribution, Freshness, READS_IN_PLACE};
pub use memoryd_records::{
    Clock, Config, KeyHome, OfflineStore, Progress, Retention, Salvaged, StoreSetup, TierContents,
    check_durability, salvage,
};
pub use monitor::connections::ConnectionGuard;
pub use monitor::health::Health;
pub use monitor::stopwatch::Stopwatch;
pub use ops::admin::access::{Credential, Grant};
pub use ops::watch::Watcher;
pub use ops::write::request::{Caller, Write};
pub use ops::write::submit::Prepared;
pub use ticker::Ticker;
pub use transfer::Transfer;
