//! Moves tiers between stores while no daemon has them open.

mod copy;
mod offline_store;

pub use self::copy::Progress;
pub use self::offline_store::OfflineStore;
