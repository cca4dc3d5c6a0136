//! A store's data keys: one set for each user, and one for the store's own records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::cipher;
use crate::secret::Secret;
use crate::{Compression, Error, KeyId, MasterKey, Sealed};

const KEYRING_FORMAT: u8 = 1;
const RECORD_FORMAT: u8 = 1;

/// The bytes that sealing adds to a record: the header, the nonce, the compression flag and the tag.
pub const RECORD_OVERHEAD_BYTES: usize = 5 + 12 + 1 + 16;

/// This is a quarter of the 2³² random nonces that are safe with one AES-GCM key.
const SEALS_PER_KEY: u64 = 1 << 30;

/// This is enough for the keys of about a million users.
const MAX_KEYRING_BYTES: usize = 256 << 20;

/// A keyed hash that replaces a user's name in backend keys.
pub type Prefix = [u8; 16];

#[derive(Clone, Serialize, Deserialize)]
struct DataKey {
    secret: Secret,
    /// The number of records that the whole store had sealed when this key was made. The increase since then
    /// is an upper bound on this key's uses.
    made_at_seals: u64,
}

fn keyed_hash(secret: &Secret, name: &[u8]) -> [u8; 16] {
    let hash = blake3::keyed_hash(&secret.0, name);
    std::array::from_fn(|index| hash.as_bytes()[index])
}

/// The keys of one owner, which is a user or the store itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    store_id: u128,
    hashing: Secret,
    /// The data keys by number. The highest one seals new records, and the others only open old ones.
    data: BTreeMap<u32, DataKey>,
}

impl Keys {
    fn generate(store_id: u128, seals: u64) -> Self {
        let mut keys = Self { store_id, hashing: Secret::generate(), data: BTreeMap::new() };
        keys.add_data_key(seals);
        keys
    }

    fn add_data_key(&mut self, seals: u64) {
        let number = self.data.keys().next_back().map_or(1, |last| last + 1);
        self.data.insert(number, DataKey { secret: Secret::generate(), made_at_seals: seals });
    }

    fn newest(&self) -> (&u32, &DataKey) {
        self.data.last_key_value().expect("keys are made with a data key")
    }

    fn is_exhausted(&self, seals: u64) -> bool {
        seals.saturating_sub(self.newest().1.made_at_seals) >= SEALS_PER_KEY
    }

    fn context(&self, record_key: &[u8]) -> Vec<u8> {
        [&self.store_id.to_be_bytes(), record_key].concat()
    }

    /// Hashes a name for use in a backend key. Nobody can test a guess of the name without these keys.
    pub fn hash(&self, name: &[u8]) -> [u8; 16] {
        keyed_hash(&self.hashing, name)
    }

    /// Returns a number that changes with the sealing key, even if all the owner's keys are destroyed and
    /// made again.
    pub fn generation(&self) -> u64 {
        self.newest().1.made_at_seals
    }

    /// The result opens only in this store and under this `record_key`.
    pub fn seal(&self, record_key: &[u8], plain: &[u8], compression: Compression) -> Sealed {
        let (number, key) = self.newest();
        let header = [&[RECORD_FORMAT][..], &number.to_be_bytes()].concat();
        cipher::seal(&key.secret, &header, &self.context(record_key), plain, compression)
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
        cipher::open(&key.secret, header, &self.context(record_key), rest, max_bytes)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Keyring {
    store: Arc<Keys>,
    users: BTreeMap<Prefix, Arc<Keys>>,
    /// The users who were forgotten completely, each with the store's revision at the time.
    forgotten: BTreeMap<Prefix, u64>,
    /// The forgotten users of the stores that this one was migrated from, with the key that hashed their
    /// names.
    #[serde(default)]
    forgotten_before: Vec<(Secret, BTreeSet<Prefix>)>,
}

impl Keyring {
    /// Creates the keyring of a new store, with a new store id.
    pub fn generate() -> Self {
        let store = Arc::new(Keys::generate(rand::random(), 0));
        Self { store, users: BTreeMap::new(), forgotten: BTreeMap::new(), forgotten_before: Vec::new() }
    }

    /// Returns the id of the master key that opens a wrapped keyring.
    pub fn key_needed(wrapped: &[u8]) -> Result<KeyId, Error> {
        match wrapped.first_chunk::<9>() {
            Some([KEYRING_FORMAT, id @ ..]) => Ok(KeyId(*id)),
            Some([format, ..]) => Err(Error::UnknownFormat(*format)),
            None => Err(Error::Damaged),
        }
    }

    pub fn unwrap(wrapped: &[u8], master: &MasterKey) -> Result<Self, Error> {
        let needed = Self::key_needed(wrapped)?;
        if needed != master.id() {
            return Err(Error::WrongKey { needed });
        }
        let (header, rest) = wrapped.split_at(1 + needed.0.len());
        let plain = Zeroizing::new(cipher::open(&master.0, header, b"keyring", rest, MAX_KEYRING_BYTES)?);
        let keyring: Self = rmp_serde::from_slice(&plain).map_err(|_| Error::Damaged)?;
        let can_seal = keyring.users.values().chain([&keyring.store]).all(|keys| !keys.data.is_empty());
        if can_seal { Ok(keyring) } else { Err(Error::Damaged) }
    }

    pub fn wrap(&self, master: &MasterKey) -> Sealed {
        let plain = Zeroizing::new(rmp_serde::to_vec_named(self).expect("keys always encode into a Vec"));
        cipher::seal(
            &master.0,
            &[&[KEYRING_FORMAT][..], &master.id().0].concat(),
            b"keyring",
            &plain,
            Compression::default(),
        )
    }

    pub fn store(&self) -> &Arc<Keys> {
        &self.store
    }

    pub fn prefix(&self, user: &str) -> Prefix {
        self.store.hash(user.as_bytes())
    }

    pub fn user(&self, prefix: &Prefix) -> Option<&Arc<Keys>> {
        self.users.get(prefix)
    }

    pub fn users(&self) -> impl Iterator<Item = (&Prefix, &Arc<Keys>)> {
        self.users.iter()
    }

    /// Adds a key that seals the user's records from now on. The old keys still open their records.
    pub fn add_data_key(&mut self, user: &Prefix, seals: u64) {
        self.users.entry(*user).and_modify(|keys| Arc::make_mut(keys).add_data_key(seals));
    }

    /// Creates keys for the user that hash names as `other` does, so that hashed names can be copied over.
    pub fn add_user_with_hashing_key(&mut self, user: &Prefix, other: &Keys, seals: u64) {
        let keys = Keys { hashing: other.hashing.clone(), ..Keys::generate(self.store.store_id, seals) };
        self.users.entry(*user).or_insert_with(|| keys.into());
    }

    /// Destroys the user's keys from before the store had sealed `seals` records, except the newest key. The
    /// records that they sealed can never be opened again.
    pub fn destroy_keys_before(&mut self, user: &Prefix, seals: u64) {
        if let Some(keys) = self.users.get_mut(user) {
            let newest = *keys.newest().0;
            Arc::make_mut(keys).data.retain(|&number, key| number == newest || key.made_at_seals >= seals);
        }
    }

    pub fn destroy_all_keys(&mut self, user: &Prefix) {
        self.users.remove(user);
    }

    pub fn mark_forgotten(&mut self, user: &Prefix, revision: u64) {
        self.forgotten.insert(*user, revision);
    }

    pub fn forgotten_at(&self, user: &str) -> Option<u64> {
        let is_among =
            |(secret, users): &(_, BTreeSet<_>)| users.contains(&keyed_hash(secret, user.as_bytes()));
        let inherited = self.forgotten_before.iter().any(is_among).then_some(0);
        self.forgotten.get(&self.prefix(user)).copied().or(inherited)
    }

    /// Records the users whom the other store has forgotten. They count as forgotten at revision 0.
    pub fn inherit_forgotten(&mut self, other: &Self) {
        let own = (other.store.hashing.clone(), other.forgotten.keys().copied().collect());
        for (secret, users) in
            other.forgotten_before.iter().chain([&own]).filter(|(_, users)| !users.is_empty())
        {
            match self.forgotten_before.iter_mut().find(|(known, _)| known.0 == secret.0) {
                Some((_, known)) => known.extend(users),
                None => self.forgotten_before.push((secret.clone(), users.clone())),
            }
        }
    }

    /// Returns a new keyring to commit with these users' records, if a key is missing or exhausted.
    ///
    /// `seals` is the number of records that the store has ever sealed.
    pub fn with_keys_for(&self, users: &[Prefix], seals: u64) -> Option<Self> {
        let is_ready = |prefix| self.user(prefix).is_some_and(|keys| !keys.is_exhausted(seals));
        if users.iter().all(is_ready) && !self.store.is_exhausted(seals) {
            return None;
        }
        let rotate = |keys: &mut Arc<Keys>| {
            if keys.is_exhausted(seals) {
                Arc::make_mut(keys).add_data_key(seals);
            }
        };
        let mut next = self.clone();
        rotate(&mut next.store);
        for prefix in users {
            rotate(
                next.users
                    .entry(*prefix)
                    .or_insert_with(|| Keys::generate(self.store.store_id, seals).into()),
            );
        }
        Some(next)
    }
}
