//! A backend, with its keys and the tiers that it holds.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use memoryd_protocol::{Code, Digest, Error, Id, Result, Tier, UserId, reply};
use memoryd_seal::{Compression, Keyring, MasterKey, MasterKeys};
use memoryd_store::{Backend, Batch, Bytes, Head, Outcome};
use parking_lot::{Mutex, RwLock};

use crate::StoreSetup;
use crate::agenda::Agenda;
use crate::clock::Sighting;
use crate::failure::{corrupt, from_store};
use crate::vault::{self, AGENDAS, Vault};

pub const LEDGER_KEY: &[u8] = b"s";

reply! {
    /// The store's own counters, written with every commit.
    #[derive(Default)]
    pub struct Ledger {
        pub last_id: Id,
        /// All the records ever sealed, which tells when a key is worn.
        pub seals: u64,
        /// The change log is trimmed up to this revision once enough has been sealed since.
        pub trim_mark: u64,
        pub seals_at_trim_mark: u64,
        pub clock: Sighting,
        /// Of the retention settings at the last commit.
        pub retention: Option<Digest>,
    }
}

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
    /// The writer holds it from before a commit until the indexes have it, so that a reader who holds
    /// it finds records and indexes in step. False while a commit's fate is unknown.
    pub in_step: RwLock<bool>,
}

impl Store {
    pub fn open(setup: StoreSetup, keys: &MasterKeys, compression: Compression) -> Result<(Self, Ledger)> {
        let (StoreSetup { backend, tiers }, master) = (setup, keys.current().clone());
        let keyring = match backend.keyring().map_err(from_store)? {
            Some(wrapped) => unwrap(&*backend, &wrapped, keys)?,
            None => create(&*backend, &master)?,
        };
        let head = backend.head().map_err(from_store)?;
        let ledger = backend.get_many(&[Bytes::from(LEDGER_KEY)]).map_err(from_store)?.pop().flatten();
        let ledger = vault::open(
            keyring.store(),
            LEDGER_KEY,
            &ledger.ok_or_else(|| corrupt("its ledger is missing"))?,
        )?;
        let agendas = read_agendas(&*backend, &keyring)?;
        if let Some(stray) =
            agendas.values().flat_map(|agenda| &agenda.tiers).find(|tier| !tiers.contains(tier))
        {
            let name = backend.info().name;
            return Err(Error::new(
                Code::UnsafeMemoryConfiguration,
                format!(
                    "{name} holds {stray} memories, which another backend for that tier would hide; change it back"
                ),
            ));
        }
        let [a, b, c, d, ..] = keyring.store().hash(b"");
        let (id, head) = (u32::from_be_bytes([a, b, c, d]), Mutex::new(head));
        let (keyring, agendas) = (RwLock::new(Arc::new(keyring)), Mutex::new(agendas));
        Ok((
            Self {
                backend,
                id,
                head,
                compression: Mutex::new(compression),
                tiers,
                master: Mutex::new(master),
                log_holds: Mutex::default(),
                keyring,
                agendas,
                in_step: RwLock::new(true),
            },
            ledger,
        ))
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

/// A keyring under a retired key is that of a rotation which was cut off, and which this finishes.
fn unwrap(backend: &dyn Backend, wrapped: &[u8], keys: &MasterKeys) -> Result<Keyring> {
    let (keyring, used) =
        keys.unwrap(wrapped).map_err(|error| corrupt(format_args!("its keyring does not open: {error}")))?;
    if used.id() != keys.current().id() {
        let wrapped = Some(Bytes::from(keyring.wrap(keys.current()).into_bytes()));
        let batch = Batch { id: rand::random(), keyring: wrapped, only_deletes: true, ..Batch::default() };
        let outcome = backend.head().and_then(|head| backend.commit(head, &batch)).map_err(from_store)?;
        if outcome != Outcome::Committed {
            return Err(Error::unavailable("the store could not be put under its new key"));
        }
    }
    Ok(keyring)
}

/// The first commit, which ties the store to its master key.
fn create(backend: &dyn Backend, master: &MasterKey) -> Result<Keyring> {
    let keyring = Keyring::generate();
    let batch = Batch {
        id: rand::random(),
        records: vec![(
            Bytes::from(LEDGER_KEY),
            Some(vault::seal(keyring.store(), LEDGER_KEY, &Ledger::default())),
        )],
        keyring: Some(Bytes::from(keyring.wrap(master).into_bytes())),
        ..Batch::default()
    };
    match backend.commit(Head::default(), &batch).map_err(from_store)? {
        Outcome::Committed => Ok(keyring),
        Outcome::Conflict => Err(corrupt("it has commits and no keyring")),
        Outcome::Unknown => Err(Error::unavailable("the new store could not be written")),
    }
}

fn read_agendas(backend: &dyn Backend, keyring: &Keyring) -> Result<HashMap<UserId, Agenda>> {
    let mut agendas = HashMap::default();
    vault::scan(backend, AGENDAS, |key, sealed| {
        let keys = key.last_chunk().and_then(|prefix| keyring.user(prefix));
        let agenda: Agenda =
            vault::open(keys.ok_or_else(|| corrupt("its keyring lacks a user's keys"))?, key, sealed)?;
        agendas.insert(agenda.user.clone(), agenda);
        Ok(())
    })?;
    Ok(agendas)
}
