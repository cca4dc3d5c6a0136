//! A store's keyring, and the master key that wraps it.

use std::sync::Arc;

use foldhash::HashMap;
use memoryd_protocol::UserId;
use memoryd_seal::{Keyring, Keys, MasterKey, Prefix};
use memoryd_store::{Backend, Bytes};
use parking_lot::{Mutex, RwLock};

/// The keys of at most this many users are kept ready.
const CACHED_USERS: usize = 1024;

struct Current {
    keyring: Arc<Keyring>,
    /// Deriving a user's keys costs more than opening a record.
    users: Mutex<HashMap<UserId, (Prefix, Arc<Keys>)>>,
}

pub struct StoreKeys {
    current: RwLock<Current>,
    master: Mutex<MasterKey>,
}

impl StoreKeys {
    pub(crate) fn new(keyring: Keyring, master: MasterKey) -> Self {
        let current = Current { keyring: Arc::new(keyring), users: Mutex::default() };
        Self { current: RwLock::new(current), master: Mutex::new(master) }
    }

    #[inline]
    pub fn keyring(&self) -> Arc<Keyring> {
        Arc::clone(&self.current.read().keyring)
    }

    pub fn set_keyring(&self, keyring: Arc<Keyring>) {
        if !Arc::ptr_eq(&keyring, &self.current.read().keyring) {
            *self.current.write() = Current { keyring, users: Mutex::default() };
        }
    }

    /// Returns the user's prefix and keys.
    pub fn of_user(&self, user: &UserId) -> (Prefix, Arc<Keys>) {
        let Current { keyring, users } = &*self.current.read();
        let mut users = users.lock();
        if let Some(known) = users.get(user) {
            return known.clone();
        }
        if users.len() == CACHED_USERS {
            users.clear();
        }
        let prefix = keyring.prefix(user.as_str());
        users.entry(user.clone()).or_insert((prefix, keyring.user(&prefix))).clone()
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
