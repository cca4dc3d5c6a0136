//! One owner's keys, which seal and open their records.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::cipher::{self, Cipher};
use crate::secret::Secret;
use crate::{Compression, Error, Sealed};

const RECORD_FORMAT: u8 = 1;

/// The bytes that sealing adds to a record: the header, the nonce, the compression flag and the tag.
pub const RECORD_OVERHEAD_BYTES: usize = 5 + 12 + 1 + 16;

/// This is a quarter of the 2³² random nonces that are safe with one AES-GCM key.
const SEALS_PER_KEY: u64 = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DataKey {
    pub secret: Secret,
    /// The number of records that the whole store had sealed when this key was made. The increase since then
    /// is an upper bound on this key's uses.
    pub made_at_seals: u64,
    #[serde(skip)]
    cipher: OnceLock<Cipher>,
}

impl DataKey {
    pub fn new(secret: Secret, made_at_seals: u64) -> Self {
        Self { secret, made_at_seals, cipher: OnceLock::new() }
    }

    pub fn generate(seals: u64) -> Self {
        Self::new(Secret::generate(), seals)
    }

    fn cipher(&self) -> &Cipher {
        self.cipher.get_or_init(|| Cipher::new(&self.secret))
    }
}

/// The keys of one owner, which is a user or the store itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    pub(crate) store_id: u128,
    pub(crate) hashing: Secret,
    /// The data keys by number. The highest one seals new records, and the others only open old ones.
    data: BTreeMap<u32, DataKey>,
}

impl Keys {
    pub(crate) fn new(store_id: u128, hashing: Secret, first: DataKey) -> Self {
        Self { store_id, hashing, data: BTreeMap::from([(1, first)]) }
    }

    pub(crate) fn add_data_key(&mut self, seals: u64) {
        self.data.insert(self.newest().0 + 1, DataKey::generate(seals));
    }

    /// Drops the keys that are older than the one made at `seals`, and returns whether that key exists.
    pub(crate) fn destroy_keys_before(&mut self, seals: u64) -> bool {
        let exists = self.data.values().any(|key| key.made_at_seals == seals);
        self.data.retain(|_, key| !exists || key.made_at_seals >= seals);
        exists
    }

    pub(crate) fn can_seal(&self) -> bool {
        !self.data.is_empty()
    }

    fn newest(&self) -> (&u32, &DataKey) {
        self.data.last_key_value().expect("keys are made with a data key")
    }

    pub(crate) fn is_exhausted(&self, seals: u64) -> bool {
        seals.saturating_sub(self.newest().1.made_at_seals) >= SEALS_PER_KEY
    }

    /// Hashes a name for use in a backend key. Nobody can test a guess of the name without these keys.
    pub fn hash(&self, name: &[u8]) -> [u8; 16] {
        self.hashing.hash(name)
    }

    /// Returns a number that changes with the sealing key, even if all the owner's keys are destroyed and
    /// made again.
    pub fn generation(&self) -> u64 {
        self.newest().1.made_at_seals
    }

    /// The result opens only in this store and under this `record_key`.
    pub fn seal(&self, record_key: &[u8], plain: &[u8], compression: Compression) -> Sealed {
        let (number, key) = self.newest();
        let [a, b, c, d] = number.to_be_bytes();
        let header = [RECORD_FORMAT, a, b, c, d];
        cipher::seal(key.cipher(), &header, &[&self.store_id.to_be_bytes(), record_key], plain, compression)
    }

    /// Returns whether the newest key sealed this record.
    pub fn is_sealed_with_newest_key(&self, sealed: &[u8]) -> bool {
        sealed.get(1..5) == Some(&self.newest().0.to_be_bytes())
    }

    pub fn open(&self, record_key: &[u8], sealed: &[u8]) -> Result<Vec<u8>, Error> {
        self.open_within(record_key, sealed, usize::MAX)
    }

    /// Opens a record from another store, which may have been crafted to decompress to a huge size.
    pub fn open_within(&self, record_key: &[u8], sealed: &[u8], max_bytes: usize) -> Result<Vec<u8>, Error> {
        let (header @ [format, number @ ..], rest) = sealed.split_first_chunk::<5>().ok_or(Error::Damaged)?;
        if *format != RECORD_FORMAT {
            return Err(Error::UnknownFormat(*format));
        }
        let key = self.data.get(&u32::from_be_bytes(*number)).ok_or(Error::Damaged)?;
        cipher::open(key.cipher(), header, &[&self.store_id.to_be_bytes(), record_key], rest, max_bytes)
    }
}
