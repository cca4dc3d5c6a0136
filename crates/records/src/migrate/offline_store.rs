//! The interface through which commands inspect and migrate a store.

use memoryd_protocol::{Error, Result, Tier};
use memoryd_seal::{Compression, MasterKeys};
use memoryd_store::Backend;
use parking_lot::Mutex;

use super::copy::{Pass, Progress, TierCopy};
use crate::contents::{TierContents, tier_contents};
use crate::meta::StoreMeta;
use crate::store::{Store, check_durability};

/// An open store that no daemon is running on.
pub struct OfflineStore {
    store: Store,
    meta: Mutex<StoreMeta>,
}

impl OfflineStore {
    /// Creates the store if the backend is empty.
    pub fn open(backend: Box<dyn Backend>, keys: &MasterKeys, compression: Compression) -> Result<Self> {
        let (store, meta) = Store::open(backend, Tier::ALL.into(), keys, compression)?;
        Ok(Self { store, meta: Mutex::new(meta) })
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.store.backend
    }

    pub fn into_backend(self) -> Box<dyn Backend> {
        self.store.backend
    }

    /// Returns an id that distinguishes this store from all others, wherever it is moved.
    pub fn id(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.store.keyring().store().hash(b"depot")))
    }

    pub fn contents(&self, tier: Tier) -> Result<TierContents> {
        tier_contents(&self.store, tier)
    }

    pub fn check_durability(&self, tiers: &[Tier]) -> Result<()> {
        check_durability(self.backend(), tiers)
    }

    /// Makes this store's `tiers` match `source`, and then compares the two. It writes only what differs.
    pub fn take_from(&self, source: &Self, tiers: &[Tier], progress: &mut dyn FnMut(Progress)) -> Result<()> {
        for pass in [Pass::Write, Pass::Compare] {
            let source_meta = *source.meta.lock();
            TierCopy {
                source: Some(&source.store),
                source_meta,
                target: &self.store,
                target_meta: &self.meta,
                tiers,
                pass,
                progress,
            }
            .run()?;
        }
        match source.backend().head().is_ok_and(|head| head == source.store.head()) {
            true => Ok(()),
            false => Err(Error::unavailable(
                "a daemon has written to the source meanwhile; stop it, and run this again",
            )),
        }
    }

    pub fn drop_tiers(&self, tiers: &[Tier]) -> Result<()> {
        TierCopy {
            source: None,
            source_meta: StoreMeta::default(),
            target: &self.store,
            target_meta: &self.meta,
            tiers,
            pass: Pass::Write,
            progress: &mut |_| (),
        }
        .run()
    }
}
