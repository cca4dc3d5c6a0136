//! A backend, with its keys and the tiers that it holds.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use memoryd_protocol::{Code, Error, Result, Tier, UserId};
use memoryd_seal::{Compression, Keyring, MasterKey, MasterKeys};
use memoryd_store::{Backend, Batch, Bytes, Durability, Head, Outcome};
use parking_lot::{Mutex, RwLock};

use crate::StoreSetup;
use crate::agenda::Agenda;
use crate::commit::Pen;
use crate::failure::{corrupt, from_store};
use crate::ledger::{KEYRING_KEY, LEDGER_KEY, Ledger};
use crate::sharing::{Presence, SHORT_TURN, wait_for_turn};
use crate::vault::{self, AGENDAS, Vault};

/// Opening a store is tried again if another daemon has changed it meanwhile.
const OPENING_TRIES: usize = 10;

/// Keeps the change log from being trimmed past a revision. It has the time at which that was last renewed.
pub type LogHold = Mutex<(u64, Instant)>;
const HOLD_TIME: Duration = Duration::from_secs(600);

pub struct Store {
    pub backend: Box<dyn Backend>,
    /// Tells it from any other store, and from a volatile one's earlier lives.
    pub id: u32,
    /// The last commit that the indexes have.
    pub head: Mutex<Head>,
    pub compression: Mutex<Compression>,
    pub tiers: Vec<Tier>,
    pub master: Mutex<MasterKey>,
    log_holds: Mutex<Vec<Weak<LogHold>>>,
    pub keyring: RwLock<Arc<Keyring>>,
    pub agendas: Mutex<HashMap<UserId, Agenda>>,
    /// Only of a store that is shared.
    pub presence: Option<Presence>,
    /// Held to commit, or to take in others' commits. Several are taken in the order of the stores.
    pub pen: Mutex<Pen>,
    /// The writer holds it from before a commit until the indexes have it, so that a reader who holds
    /// it finds records and indexes in step. False while a commit's fate is unknown.
    pub in_step: RwLock<bool>,
}

impl Store {
    pub fn open(setup: StoreSetup, keys: &MasterKeys, compression: Compression) -> Result<Self> {
        let (StoreSetup { backend, tiers }, mut tries) = (setup, 1..OPENING_TRIES);
        // What is read after the head may be newer. Following the log from there puts that right.
        let (head, (keyring, ledger, agendas)) = loop {
            let head = backend.head().map_err(from_store)?;
            let has_moved = || backend.head().is_ok_and(|now| now != head);
            match read_state(&*backend, head, keys) {
                Ok(Some(state)) => break (head, state),
                Ok(None) | Err(_) if has_moved() && tries.next().is_some() => {}
                // Another daemon has the turn, or has died in a commit.
                Ok(None) if backend.leases().is_some() && tries.next().is_some() => {
                    wait_for_turn(&*backend, SHORT_TURN)?;
                }
                Ok(None) => return Err(Error::unavailable("the store's keyring could not be written")),
                Err(error) => return Err(error),
            }
        };
        let [a, b, c, d, ..] = keyring.store().hash(b"");
        Ok(Self {
            presence: backend.leases().map(|_| Presence::default()),
            backend,
            id: u32::from_be_bytes([a, b, c, d]),
            head: Mutex::new(head),
            compression: Mutex::new(compression),
            tiers,
            master: Mutex::new(keys.current().clone()),
            log_holds: Mutex::default(),
            keyring: RwLock::new(Arc::new(keyring)),
            agendas: Mutex::new(agendas),
            pen: Mutex::new(Pen::new(ledger)),
            in_step: RwLock::new(true),
        })
    }

    pub fn head(&self) -> Head {
        *self.head.lock()
    }

    /// Whether other daemons may write to it.
    pub fn is_shared(&self) -> bool {
        self.presence.is_some()
    }

    /// The keyring that the backend has now, if other daemons can have changed it.
    pub fn newest_keyring(&self) -> Option<Arc<Keyring>> {
        let wrapped = self.is_shared().then(|| self.backend.keyring().ok()?)??;
        Keyring::unwrap(&wrapped, &self.master.lock()).ok().map(Arc::new)
    }

    /// `None` until the user has written here.
    pub fn vault(&self, user: &UserId) -> Option<Vault<'_>> {
        self.vault_under(&self.keyring.read(), user)
    }

    pub fn vault_under(&self, keyring: &Keyring, user: &UserId) -> Option<Vault<'_>> {
        let prefix = keyring.prefix(user.as_str());
        let keys = Arc::clone(keyring.user(&prefix)?);
        Some(Vault { store: self, prefix, keys, compression: *self.compression.lock() })
    }

    pub fn keyring(&self) -> Arc<Keyring> {
        Arc::clone(&self.keyring.read())
    }

    /// At the present head, until the hold is dropped or goes unrenewed for ten minutes.
    pub fn hold_log(&self) -> Arc<LogHold> {
        let mut holds = self.log_holds.lock();
        let hold = Arc::new(Mutex::new((self.head.lock().revision, Instant::now())));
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

    pub fn agenda(&self, user: &UserId) -> Option<Agenda> {
        self.agendas.lock().get(user).cloned()
    }

    /// The users whose agendas pass `is_wanted`.
    pub fn users_with(&self, is_wanted: impl Fn(&Agenda) -> bool) -> Vec<UserId> {
        self.agendas
            .lock()
            .values()
            .filter(|agenda| is_wanted(agenda))
            .map(|agenda| agenda.user.clone())
            .collect()
    }
}

/// Refuses to put a tier that is meant to last where it may be lost.
pub fn check_durability(backend: &dyn Backend, tiers: &[Tier]) -> Result<()> {
    let (info, lasting) = (backend.info(), tiers.iter().find(|&&tier| tier != Tier::Working));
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

type State = (Keyring, Ledger, HashMap<UserId, Agenda>);

/// `None` after it has tried to write a keyring: the first, or one whose rotation was cut off.
fn read_state(backend: &dyn Backend, head: Head, keys: &MasterKeys) -> Result<Option<State>> {
    let wrap = |keyring: &Keyring| Some(Bytes::from(keyring.wrap(keys.current()).into_bytes()));
    let commit = |batch| backend.commit(head, &batch).map(|_: Outcome| None).map_err(from_store);
    let Some(wrapped) = backend.keyring().map_err(from_store)? else {
        if head != Head::default() {
            return Err(corrupt("it has commits and no keyring"));
        }
        let keyring = Keyring::generate();
        let mut batch = Batch { keyring: wrap(&keyring), ..Batch::default() };
        Ledger::default().enter(&mut batch, &keyring, 0);
        return commit(batch);
    };
    let (keyring, used) =
        keys.unwrap(&wrapped).map_err(|error| corrupt(format_args!("its keyring does not open: {error}")))?;
    if used.id() != keys.current().id() {
        let (id, records) = (rand::random(), vec![(Bytes::from(KEYRING_KEY), None)]);
        return commit(Batch {
            id,
            records,
            keyring: wrap(&keyring),
            only_deletes: true,
            ..Batch::default()
        });
    }
    let ledger = backend.get_many(&[Bytes::from(LEDGER_KEY)]).map_err(from_store)?.pop().flatten();
    let ledger =
        vault::open(keyring.store(), LEDGER_KEY, &ledger.ok_or_else(|| corrupt("its ledger is missing"))?)?;
    read_agendas(backend, &keyring).map(|agendas| Some((keyring, ledger, agendas)))
}

pub fn open_agenda(keyring: &Keyring, key: &[u8], sealed: &[u8]) -> Result<Agenda> {
    let keys = key.last_chunk().and_then(|prefix| keyring.user(prefix));
    vault::open(keys.ok_or_else(|| corrupt("its keyring lacks a user's keys"))?, key, sealed)
}

fn read_agendas(backend: &dyn Backend, keyring: &Keyring) -> Result<HashMap<UserId, Agenda>> {
    let mut agendas = HashMap::default();
    vault::scan(backend, AGENDAS, |key, sealed| {
        let agenda = open_agenda(keyring, key, sealed)?;
        agendas.insert(agenda.user.clone(), agenda);
        Ok(())
    })?;
    Ok(agendas)
}
