//! Reads the records that a store needs in order to open, and works around the damaged ones.

use foldhash::HashMap;
use memoryd_protocol::{Code, Result, UserId};
use memoryd_seal::{Keyring, MasterKeys};
use memoryd_store::{Backend, Batch, Bytes, Head, Outcome};

use crate::codec;
use crate::error::{corrupt, from_store};
use crate::layout::{KEYRING_KEY, META_KEY, PENDING_WORK_PREFIX, user_key_prefix};
use crate::meta::StoreMeta;
use crate::pending_work::PendingWork;

pub(crate) struct StoredState {
    pub keyring: Keyring,
    pub meta: StoreMeta,
    pub pending_work: HashMap<UserId, PendingWork>,
    /// The keys of the pending work that does not open. Each holds the name of its user.
    pub damaged: Vec<Bytes>,
}

/// Returns `None` after trying to write a keyring: the first one, one whose rotation was interrupted, or one
/// that gets its first seed.
pub(crate) fn read_state(
    backend: &dyn Backend,
    head: Head,
    keys: &MasterKeys,
) -> Result<Option<StoredState>> {
    let wrap = |keyring: &Keyring| Some(Bytes::from(keyring.wrap(keys.current()).into_bytes()));
    let commit = |batch| backend.commit(head, &batch).map(|_: Outcome| None).map_err(from_store);
    let Some(wrapped) = backend.keyring().map_err(from_store)? else {
        if head != Head::default() {
            return Err(corrupt("it has commits and no keyring"));
        }
        let keyring = Keyring::generate();
        let mut batch = Batch { keyring: wrap(&keyring), ..Batch::default() };
        StoreMeta::default().add_to(&mut batch, &keyring, 0);
        return commit(batch);
    };
    let (keyring, used) =
        keys.unwrap(&wrapped).map_err(|error| corrupt(format_args!("its keyring does not open: {error}")))?;
    if used.id() != keys.current().id() || Keyring::lacks_seed(&wrapped) {
        return commit(Batch {
            id: rand::random(),
            records: vec![(Bytes::from(KEYRING_KEY), None)],
            keyring: wrap(&keyring),
            only_deletes: true,
            ..Batch::default()
        });
    }
    let sealed = backend.get_many(&[Bytes::from(META_KEY)]).map_err(from_store)?.pop().flatten();
    let sealed = sealed.ok_or_else(|| corrupt("its metadata record is missing"))?;
    let meta = codec::open(keyring.store(), META_KEY, &sealed);

    let mut pending_work = HashMap::default();
    let mut damaged = Vec::new();
    codec::scan(backend, PENDING_WORK_PREFIX, |key, sealed| {
        match open_pending_work(&keyring, key, sealed) {
            Ok(opened) => drop(pending_work.insert(opened.user.clone(), opened)),
            Err(_) => damaged.push(key.clone()),
        }
        Ok(())
    })?;
    // Another daemon may have sealed records under keys that it added after this keyring was read.
    if (meta.is_err() || !damaged.is_empty()) && backend.head().map_err(from_store)? != head {
        return Ok(None);
    }
    let meta = meta.or_else(|error| match error.code {
        Code::Corrupt if has_keys_of(backend, &keyring, pending_work.len(), &damaged) => {
            tracing::warn!("the store's metadata record was damaged, and is made again");
            let seals = keyring.latest_seals() + 1;
            Ok(StoreMeta { seals, seals_at_trim_mark: seals, ..StoreMeta::default() })
        }
        _ => Err(error),
    })?;
    Ok(Some(StoredState { keyring, meta, pending_work, damaged }))
}

pub fn open_pending_work(keyring: &Keyring, key: &[u8], sealed: &[u8]) -> Result<PendingWork> {
    let prefix = key.last_chunk().ok_or_else(|| corrupt("a record's key is cut short"))?;
    codec::open(&keyring.user(prefix), key, sealed)
}

/// Returns false if nothing opens, because then the keyring probably belongs to another store.
fn has_keys_of(backend: &dyn Backend, keyring: &Keyring, opened: usize, damaged: &[Bytes]) -> bool {
    let Some(prefix) = damaged.first().and_then(|key| key.last_chunk()).filter(|_| opened == 0) else {
        return true;
    };
    let records = backend.scan(&user_key_prefix(prefix), None, codec::SCAN_PAGE).unwrap_or_default();
    records.iter().any(|(key, sealed)| codec::unseal(&keyring.user(prefix), key, sealed).is_ok())
}
