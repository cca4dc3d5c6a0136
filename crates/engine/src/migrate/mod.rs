//! Moving tiers between stores, while no engine runs on them.

mod copy;
mod holding;

use memoryd_protocol::{Error, Result, Tier};
use memoryd_seal::{Compression, MasterKeys};
use memoryd_store::Backend;

use self::copy::{Copy, Pass};
pub use self::holding::TierContents;
use crate::StoreSetup;
use crate::store::{Store, check_durability};

/// One memory has been looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Copied,
    /// An earlier run had copied it.
    Found,
    Compared,
}

/// A store that is open, with no engine on it.
pub struct OfflineStore(Store);

impl OfflineStore {
    /// Makes the store if the backend has none.
    pub fn open(backend: Box<dyn Backend>, keys: &MasterKeys, compression: Compression) -> Result<Self> {
        Store::open(StoreSetup { backend, tiers: Tier::ALL.into() }, keys, compression).map(Self)
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub fn into_backend(self) -> Box<dyn Backend> {
        self.0.backend
    }

    /// Tells it from every other store, wherever it is.
    pub fn id(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.0.keyring().store().hash(b"depot")))
    }

    pub fn contents(&self, tier: Tier) -> Result<TierContents> {
        self.0.contents(tier)
    }

    pub fn check_durability(&self, tiers: &[Tier]) -> Result<()> {
        check_durability(self.backend(), tiers)
    }

    /// Makes its `tiers` what they are in `source`, and then compares the two. It writes only what differs.
    pub fn take_from(&self, source: &Self, tiers: &[Tier], progress: &mut dyn FnMut(Progress)) -> Result<()> {
        for pass in [Pass::Write, Pass::Compare] {
            Copy { source: Some(&source.0), target: &self.0, tiers, pass, progress }.run()?;
        }
        match source.backend().head().is_ok_and(|head| head == source.0.head()) {
            true => Ok(()),
            false => Err(Error::unavailable(
                "a daemon has written to the source meanwhile; stop it, and run this again",
            )),
        }
    }

    pub fn drop_tiers(&self, tiers: &[Tier]) -> Result<()> {
        Copy { source: None, target: &self.0, tiers, pass: Pass::Write, progress: &mut |_| () }.run()
    }
}
