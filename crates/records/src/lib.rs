//! What memoryd stores: the records, their backend keys, their sealing, and the offline tools that read them.
//!
//! Every call blocks, and nothing here uses tokio. The crate depends on protocol, store, seal, index and
//! backup, and on no particular backend. Start at [`Store`], then [`UserRecords`] and [`Record`].

mod access_table;
mod backup;
mod clock;
pub mod codec;
mod config;
mod contents;
mod damage;
mod erasure_state;
mod error;
mod events;
pub mod graph;
mod layout;
mod lease;
pub mod lifetime;
mod losses;
mod master_keys;
mod meta;
mod migrate;
mod opening;
mod pending_work;
mod policy;
mod receipt;
mod record;
mod rules;
mod store;
mod store_keys;
mod stores;
mod tombstones;
mod user_records;

pub use access_table::{AccessTable, OwnQuota, Token};
pub use backup::{Packer, Salvaged, salvage, store_identity};
pub use clock::{Clock, ClockState, DAY_MS, GuardedClock, HOUR_MS};
pub use config::{Config, LiveConfig, Retention};
pub use contents::TierContents;
pub use erasure_state::{ErasureState, Forgetting, KeyRenewal};
pub use error::{corrupt, daemon_stopping, from_store, internal, recovering, too_busy, unreadable};
pub use events::{LoggedEvent, UserEvents};
pub use layout::{
    ACCESS_TABLE_KEY, KEYRING_KEY, META_KEY, PENDING_WORK_PREFIX, RecordKind, numbered, parse_key,
    pending_work_key,
};
pub use lease::{LEASE_TIMEOUT, LONG_LEASE, SHORT_LEASE, wait_for_write_lease};
pub use losses::{Loss, known_losses};
pub use master_keys::{KeyHome, MasterKeyStore};
pub use meta::StoreMeta;
pub use migrate::{OfflineStore, Progress};
pub use opening::open_pending_work;
pub use pending_work::PendingWork;
pub use policy::{Policy, Preferences, default_settings};
pub use receipt::{Claim, Receipt, claim};
pub use record::{Record, VectorRecord, content_digest};
pub use rules::Rules;
pub use store::{LogHold, Store, check_durability};
pub use store_keys::StoreKeys;
pub use stores::{StoreSetup, Stores};
pub use user_records::{Parts, UserRecords};
