//! Concurrency over the stored records: loaded users, transactions, the writer, and following other daemons.
//!
//! The crate depends on records and on the crates below it. It knows no operation and no embedding model.
//! Start at [`Db`]. A write goes through `writer`, `write_group`, `transaction` and `commit`. A read goes
//! through `reader`. Other daemons' commits arrive in `commit::remote`.

mod activity;
mod cache;
mod commit;
mod db;
mod eviction;
mod ids;
mod metrics;
mod pool;
mod quarantine;
mod read_error;
mod reader;
mod reindex;
mod runtime;
mod save_snapshot;
mod save_usage;
mod settings;
mod state;
mod transaction;
mod trim;
mod users;
mod write_group;
mod write_lock;
mod write_queue;
mod writer;
mod writers;

pub use activity::Activity;
pub use commit::committer::{Committer, StoreEdit};
pub use commit::pause::{CommitPause, FollowPause};
pub use db::{Db, DbSetup, Freshness, READS_IN_PLACE, Topic};
pub use eviction::resident_mb;
pub use metrics::{Distribution, LatencyMetrics};
pub use read_error::{ReadError, ReadResult};
pub use reader::{PREFETCH_RECORDS, Projection, Reader};
pub use runtime::blocking;
pub use save_snapshot::SaveMode;
pub use settings::Settings;
pub use transaction::bounds::is_within;
pub use transaction::changes::{Embedded, Removal};
pub use transaction::txn::Transaction;
pub use users::awaited::AwaitedWork;
pub use users::usage::Usage;
pub use users::user::{SnapshotLock, User};
pub use write_lock::WriteLock;
pub use writer::Dispatch;
