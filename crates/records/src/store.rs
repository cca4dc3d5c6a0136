//! A backend, with its keys and the tiers that it holds.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use memoryd_protocol::{Code, Error, Result, Tier, UserId};
use memoryd_seal::{Compression, Keyring, Keys, MasterKeys, Prefix};
use memoryd_store::{Backend, Durability, Head, MAX_UNSEEN_COMMITS};
use parking_lot::Mutex;

use crate::damage::DamagedRecords;
use crate::error::from_store;
use crate::events::UserEvents;
use crate::layout::{PENDING_WORK_PREFIX, pending_work_key, user_prefixes};
use crate::lease::{SHORT_LEASE, wait_for_write_lease};
use crate::meta::StoreMeta;
use crate::opening::{StoredState, read_state};
use crate::pending_work::PendingWork;
use crate::store_keys::StoreKeys;
use crate::user_records::UserRecords;

/// The most attempts to open a store that other daemons keep changing.
const OPENING_TRIES: usize = 10;

/// Keeps the change log from being trimmed past a revision. It holds that revision and the time of its last
/// renewal.
pub type LogHold = Mutex<(u64, Instant)>;
const HOLD_TIME: Duration = Duration::from_secs(600);

pub struct Store {
    pub backend: Box<dyn Backend>,
    /// Distinguishes this store from all others, including earlier runs of a volatile store.
    pub id: u32,
    pub tiers: Vec<Tier>,
    pub keys: StoreKeys,
    pub damaged: DamagedRecords,
    is_shared: bool,
    /// The last commit that the indexes reflect.
    head: Mutex<Head>,
    /// The revision of this daemon's last guarded commit, which may be above the head.
    own_revision: AtomicU64,
    compression: Mutex<Compression>,
    log_holds: Mutex<Vec<Weak<LogHold>>>,
    pending_work: Mutex<HashMap<UserId, PendingWork>>,
}

impl Store {
    /// Creates the store if the backend is empty. The caller that commits to the store keeps its metadata.
    pub fn open(
        backend: Box<dyn Backend>,
        tiers: Vec<Tier>,
        keys: &MasterKeys,
        compression: Compression,
    ) -> Result<(Self, StoreMeta)> {
        let mut tries = 1..OPENING_TRIES;
        // Records that are read after the head may be newer than it. Following the log from that head
        // corrects this.
        let (head, StoredState { keyring, meta, pending_work, damaged }) = loop {
            let head = backend.head().map_err(from_store)?;
            let has_moved = || backend.head().is_ok_and(|now| now != head);
            match read_state(&*backend, head, keys) {
                Ok(Some(state)) => break (head, state),
                Ok(None) | Err(_) if has_moved() && tries.next().is_some() => {}
                // Another daemon holds the write lease, or died during a commit.
                Ok(None) if backend.leases().is_some() && tries.next().is_some() => {
                    wait_for_write_lease(&*backend, SHORT_LEASE)?;
                }
                Ok(None) => return Err(Error::unavailable("the store's keyring could not be written")),
                Err(error) => return Err(error),
            }
        };
        let [a, b, c, d, ..] = keyring.store().hash(b"");
        let store = Self {
            is_shared: backend.leases().is_some(),
            backend,
            id: u32::from_be_bytes([a, b, c, d]),
            tiers,
            keys: StoreKeys::new(keyring, keys.current().clone()),
            head: Mutex::new(head),
            own_revision: AtomicU64::default(),
            compression: Mutex::new(compression),
            log_holds: Mutex::default(),
            pending_work: Mutex::new(pending_work),
            damaged: DamagedRecords::default(),
        };
        if !damaged.is_empty() {
            damaged.into_iter().for_each(|key| store.damaged.add(key));
            store.recover_names()?;
        }
        Ok((store, meta))
    }

    #[inline]
    pub fn head(&self) -> Head {
        *self.head.lock()
    }

    /// Returns the highest revision that this daemon knows of. Its next commit has a higher one.
    #[inline]
    pub fn known_revision(&self) -> u64 {
        // This is read first, because it is reset once the head has passed it.
        self.own_revision.load(Ordering::SeqCst).max(self.head().revision)
    }

    /// Asks the server whether this daemon has applied every commit, and the server has all of this daemon's.
    pub fn is_current(&self) -> Result<bool> {
        let (head, known) = (self.head(), self.known_revision());
        Ok(self.backend.head().map_err(from_store)? == head && known == head.revision)
    }

    pub fn set_own_revision(&self, revision: u64) {
        self.own_revision.store(revision, Ordering::SeqCst);
    }

    /// Returns a revision after which no commit has changed the user's memories, as far as `pending_work` knows.
    pub fn last_change_at_most(&self, pending_work: &PendingWork) -> u64 {
        pending_work.last_change + if self.backend.guarded().is_some() { MAX_UNSEEN_COMMITS } else { 0 }
    }

    /// Returns whether other daemons may write to the store.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    #[inline]
    pub fn set_head(&self, head: Head) {
        *self.head.lock() = head;
    }

    pub fn set_compression(&self, compression: Compression) {
        *self.compression.lock() = compression;
    }

    #[inline]
    pub fn holds(&self, tier: Tier) -> bool {
        self.tiers.contains(&tier)
    }

    /// Takes or renews a lease, or releases it if `time` is zero. It always succeeds on an unshared store.
    pub fn lease(&self, name: &str, time: Duration) -> Result<bool> {
        self.backend.leases().map_or(Ok(true), |leases| leases.lease(name, time)).map_err(from_store)
    }

    /// Every name has keys, so this succeeds even for a user who has never written.
    pub fn user_records(&self, user: &UserId) -> UserRecords<'_> {
        let (prefix, keys) = self.keys.of_user(user);
        self.user_records_with(prefix, keys)
    }

    pub fn user_records_with(&self, prefix: Prefix, keys: Arc<Keys>) -> UserRecords<'_> {
        let compression = *self.compression.lock();
        UserRecords {
            backend: &*self.backend,
            store_keys: &self.keys,
            damaged: &self.damaged,
            prefix,
            keys,
            compression,
        }
    }

    /// Returns the prefix of every user who has a record, even a damaged one.
    pub fn user_prefixes(&self) -> Result<BTreeSet<Prefix>> {
        user_prefixes(|prefix, after| {
            Ok(self.backend.scan(prefix, after, 1).map_err(from_store)?.pop().map(|(key, _)| key))
        })
    }

    #[inline]
    pub fn keyring(&self) -> Arc<Keyring> {
        self.keys.keyring()
    }

    /// Keeps the log from the current head on, until the hold is dropped or is not renewed for ten minutes.
    pub fn hold_log(&self) -> Arc<LogHold> {
        let mut holds = self.log_holds.lock();
        let hold = Arc::new(Mutex::new((self.head().revision, Instant::now())));
        holds.retain(|hold| hold.strong_count() > 0);
        holds.push(Arc::downgrade(&hold));
        hold
    }

    pub fn trim_log(&self, revision: u64) -> Result<()> {
        let holds: Vec<_> =
            self.log_holds.lock().iter().filter_map(|it| Some(*it.upgrade()?.lock())).collect();
        let held = holds.into_iter().filter(|(_, renewed)| renewed.elapsed() < HOLD_TIME);
        self.backend.trim(held.map(|(held, _)| held).fold(revision, u64::min)).map_err(from_store)
    }

    pub fn pending_work(&self, user: &UserId) -> Option<PendingWork> {
        self.pending_work.lock().get(user).cloned()
    }

    pub fn set_pending_work(&self, pending_work: PendingWork) {
        self.pending_work.lock().insert(pending_work.user.clone(), pending_work);
    }

    /// Has the embedding task look at the user, although no commit has added to their backlog.
    pub fn note_backlog(&self, user: &UserId) {
        if let Some(pending_work) = self.pending_work.lock().get_mut(user) {
            pending_work.has_backlog = true;
        }
    }

    /// Replaces the user's pending work if it is damaged. Every task then looks at the user, and so stores it again.
    pub fn recover_pending_work(&self, user: &UserId) {
        let key = pending_work_key(&self.keyring().prefix(user.as_str()));
        if self.damaged.contains(&key) {
            tracing::warn!("a user's record of pending work was damaged, and is made again");
            let unknown = PendingWork::unknown(user.clone(), self.tiers.clone(), self.head().revision);
            self.pending_work.lock().entry(user.clone()).or_insert(unknown);
            self.damaged.remove([&key]);
        }
    }

    /// Looks for the names of damaged pending work in the change log, whose events also hold them.
    fn recover_names(&self) -> Result<()> {
        let keyring = self.keyring();
        self.recover_pending_work(&UserId::default());
        for revision in (0..self.head().revision).rev() {
            let changes = self.backend.changes(revision, 1).map_err(from_store)?;
            let is_unfinished = !self.damaged.under(PENDING_WORK_PREFIX).is_empty();
            let Some(changes) = changes.filter(|_| is_unfinished) else { break };
            for entry in changes.iter().flat_map(|change| &change.events) {
                if let Ok(Some(UserEvents { user, .. })) = UserEvents::open([&keyring; 2], entry) {
                    self.recover_pending_work(&user.parse()?);
                }
            }
        }
        Ok(())
    }

    /// Forgets the users for whom `is_gone` returns true.
    pub fn remove_users(&self, is_gone: impl Fn(&UserId) -> bool) {
        self.pending_work.lock().retain(|user, _| !is_gone(user));
    }

    /// Returns the users whose pending work passes `is_wanted`.
    pub fn users_with(&self, is_wanted: impl Fn(&PendingWork) -> bool) -> Vec<UserId> {
        self.pending_work
            .lock()
            .values()
            .filter(|pending_work| is_wanted(pending_work))
            .map(|pending_work| pending_work.user.clone())
            .collect()
    }
}

/// Refuses to put a persistent tier on a backend that may lose it.
pub fn check_durability(backend: &dyn Backend, tiers: &[Tier]) -> Result<()> {
    let info = backend.info();
    let lasting = tiers.iter().find(|&&tier| tier != Tier::Working);
    let (Some(tier), Durability::Volatile(reason)) = (lasting, info.durability) else { return Ok(()) };
    Err(Error::new(
        Code::UnsafeMemoryConfiguration,
        format!(
            "the {tier} tier is meant to last, and the {} backend may lose it: {reason}; \
             choose another, or set allow_volatile = true",
            info.name,
        ),
    ))
}
