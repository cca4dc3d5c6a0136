//! A backend, with its keys and the tiers that it holds.

use std::sync::Arc;

use foldhash::HashMap;
use memoryd_protocol::{Code, Digest, Error, Id, Result, Tier, UserId, reply};
use memoryd_seal::{Compression, Keyring, MasterKey};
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

pub struct Store {
    pub backend: Box<dyn Backend>,
    /// Tells it from any other store, and from a volatile one's earlier lives.
    pub id: u32,
    /// The last commit that the indexes have.
    pub head: Mutex<Head>,
    compression: Compression,
    pub tiers: Vec<Tier>,
    pub master: MasterKey,
    pub keyring: RwLock<Arc<Keyring>>,
    pub agendas: Mutex<HashMap<UserId, Agenda>>,
    /// The writer holds it from before a commit until the indexes have it, so that a reader who holds
    /// it finds records and indexes in step. False while a commit's fate is unknown.
    pub in_step: RwLock<bool>,
}

impl Store {
    pub fn open(setup: StoreSetup, compression: Compression) -> Result<(Self, Ledger)> {
        let StoreSetup { backend, tiers, master } = setup;
        let keyring = match backend.keyring().map_err(from_store)? {
            Some(wrapped) => Keyring::unwrap(&wrapped, &master)
                .map_err(|error| corrupt(format_args!("its keyring does not open: {error}")))?,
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
                compression,
                tiers,
                master,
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
        Some(Vault {
            backend: &*self.backend,
            prefix,
            keys: Arc::clone(keyring.user(&prefix)?),
            compression: self.compression,
        })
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
