//! A store's keyring, and the master key that wraps it.

use std::sync::Arc;

use memoryd_seal::{Keyring, MasterKey};
use memoryd_store::{Backend, Bytes};
use parking_lot::{Mutex, RwLock};

pub struct StoreKeys {
    pub(crate) keyring: RwLock<Arc<Keyring>>,
    master: Mutex<MasterKey>,
}

impl StoreKeys {
    pub(crate) fn new(keyring: Keyring, master: MasterKey) -> Self {
        Self { keyring: RwLock::new(Arc::new(keyring)), master: Mutex::new(master) }
    }

    #[inline]
    pub fn keyring(&self) -> Arc<Keyring> {
        Arc::clone(&self.keyring.read())
    }

    #[inline]
    pub fn set_keyring(&self, keyring: Arc<Keyring>) {
        *self.keyring.write() = keyring;
    }

    pub fn set_master(&self, master: MasterKey) {
        *self.master.lock() = master;
    }

    /// Seals `keyring` under the store's master key.
    pub fn wrap(&self, keyring: &Keyring) -> Bytes {
        keyring.wrap(&self.master.lock()).into_bytes().into()
    }

    /// Reads the backend's current keyring. Returns `None` if no other daemon can have changed it.
    pub(crate) fn read_remote(&self, backend: &dyn Backend) -> Option<Arc<Keyring>> {
        backend.leases()?;
        let wrapped = backend.keyring().ok()??;
        Keyring::unwrap(&wrapped, &self.master.lock()).ok().map(Arc::new)
    }
}
