//! A store's data keys: one set for each user, and one for the store's own records.
//!
//! A user's first keys are derived from a seed, so a new user does not change the keyring. A derived key
//! exists for as long as its seed does, so destroying one starts with [`Keyring::replace_seed`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::cipher::{self, Cipher};
use crate::keys::DataKey;
use crate::secret::Secret;
use crate::{Compression, Error, KeyId, Keys, MasterKey, Sealed};

const KEYRING_FORMAT: u8 = 2;
/// The format of memoryd 0.1.0, which lists every user and has no seed.
const SEEDLESS_FORMAT: u8 = 1;

/// This is enough for the keys of about a million users.
const MAX_KEYRING_BYTES: usize = 256 << 20;

/// A keyed hash that replaces a user's name in backend keys.
pub type Prefix = [u8; 16];

fn first_seed() -> DataKey {
    DataKey::generate(0)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Keyring {
    store: Arc<Keys>,
    /// The keys of every user who is not in `users` are derived from this.
    #[serde(default = "first_seed")]
    seed: DataKey,
    users: BTreeMap<Prefix, Arc<Keys>>,
    /// The users who lost their keys because no record was left. Backups may still have their memories.
    #[serde(default)]
    emptied: BTreeSet<Prefix>,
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
        Self {
            store: Arc::new(Keys::new(rand::random(), Secret::generate(), DataKey::generate(0))),
            seed: first_seed(),
            users: BTreeMap::new(),
            emptied: BTreeSet::new(),
            forgotten: BTreeMap::new(),
            forgotten_before: Vec::new(),
        }
    }

    /// Returns the id of the master key that opens a wrapped keyring.
    pub fn key_needed(wrapped: &[u8]) -> Result<KeyId, Error> {
        match wrapped.first_chunk::<9>() {
            Some([SEEDLESS_FORMAT | KEYRING_FORMAT, id @ ..]) => Ok(KeyId(*id)),
            Some([format, ..]) => Err(Error::UnknownFormat(*format)),
            None => Err(Error::Damaged),
        }
    }

    /// Returns whether [`Self::unwrap`] makes up a seed, which must be stored before it seals anything.
    pub fn lacks_seed(wrapped: &[u8]) -> bool {
        wrapped.first() == Some(&SEEDLESS_FORMAT)
    }

    pub fn unwrap(wrapped: &[u8], master: &MasterKey) -> Result<Self, Error> {
        let needed = Self::key_needed(wrapped)?;
        if needed != master.id() {
            return Err(Error::WrongKey { needed });
        }
        let (header, rest) = wrapped.split_at(1 + needed.0.len());
        let plain = Zeroizing::new(cipher::open(
            &Cipher::new(&master.0),
            header,
            &[b"keyring"],
            rest,
            MAX_KEYRING_BYTES,
        )?);
        let keyring: Self = rmp_serde::from_slice(&plain).map_err(|_| Error::Damaged)?;
        let can_seal = keyring.users.values().chain([&keyring.store]).all(|keys| keys.can_seal());
        if can_seal { Ok(keyring) } else { Err(Error::Damaged) }
    }

    pub fn wrap(&self, master: &MasterKey) -> Sealed {
        let plain = Zeroizing::new(rmp_serde::to_vec_named(self).expect("keys always encode into a Vec"));
        cipher::seal(
            &Cipher::new(&master.0),
            &[&[KEYRING_FORMAT][..], &master.id().0].concat(),
            &[b"keyring"],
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

    /// Returns the user's keys. A user who has never written gets those that their first write would use.
    pub fn user(&self, prefix: &Prefix) -> Arc<Keys> {
        self.users.get(prefix).cloned().unwrap_or_else(|| Arc::new(self.derive(prefix)))
    }

    fn derive(&self, prefix: &Prefix) -> Keys {
        let root = self.seed.secret.derive(prefix);
        let first = DataKey::new(root.derive(b"data"), self.seed.made_at_seals);
        Keys::new(self.store.store_id, root.derive(b"hashing"), first)
    }

    /// Lists the user's keys, so that they can be changed and no longer depend on the seed.
    fn list(&mut self, prefix: &Prefix) -> &mut Arc<Keys> {
        let keys = self.user(prefix);
        self.users.entry(*prefix).or_insert(keys)
    }

    /// Returns how many records the store had sealed when its newest key was made.
    pub fn latest_seals(&self) -> u64 {
        self.users
            .values()
            .chain([&self.store])
            .map(|keys| keys.generation())
            .fold(self.seed.made_at_seals, u64::max)
    }

    /// Returns whether the seed can reproduce some of the user's keys.
    pub fn is_derived(&self, user: &Prefix) -> bool {
        self.user(user).hashing.0 == self.derive(user).hashing.0
    }

    /// Lists the keys of `users`, and destroys the seed. Every user who has records must be among them.
    pub fn replace_seed(&mut self, users: impl IntoIterator<Item = Prefix>, seals: u64) {
        for user in users {
            self.list(&user);
        }
        // The same commit adds data keys at `seals`, and each key of a user must have its own generation.
        self.seed = DataKey::generate(seals + 1);
    }

    /// Adds a key that seals the user's records from now on. The old keys still open their records.
    pub fn add_data_key(&mut self, user: &Prefix, seals: u64) {
        Arc::make_mut(self.list(user)).add_data_key(seals);
    }

    /// Gives a user who has no records keys that hash names as `other` does, so that hashed names can be
    /// copied over.
    pub fn add_user_with_hashing_key(&mut self, user: &Prefix, other: &Keys, seals: u64) {
        let keys = Keys::new(self.store.store_id, other.hashing.clone(), DataKey::generate(seals));
        self.users.insert(*user, keys.into());
    }

    /// Destroys the user's keys that are older than the one added at `seals`. The records that they sealed can
    /// never be opened again. If the user has no such key, it destroys nothing and returns false.
    pub fn destroy_keys_before(&mut self, user: &Prefix, seals: u64) -> bool {
        self.users.get_mut(user).is_some_and(|keys| Arc::make_mut(keys).destroy_keys_before(seals))
    }

    pub fn destroy_all_keys(&mut self, user: &Prefix) {
        self.users.remove(user);
    }

    /// Records that a user who has no keys now once had memories.
    pub fn mark_emptied(&mut self, user: &Prefix) {
        self.emptied.insert(*user);
    }

    pub fn was_emptied(&self, user: &Prefix) -> bool {
        self.emptied.contains(user)
    }

    pub fn mark_forgotten(&mut self, user: &Prefix, revision: u64) {
        self.emptied.remove(user);
        self.forgotten.insert(*user, revision);
    }

    pub fn forgotten_at(&self, user: &str) -> Option<u64> {
        let is_among =
            |(secret, users): &(Secret, BTreeSet<_>)| users.contains(&secret.hash(user.as_bytes()));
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

    /// Returns a new keyring to commit with these users' records, if one of the keys is exhausted.
    ///
    /// `seals` is the number of records that the store has ever sealed.
    pub fn with_keys_for(&self, users: &[(Prefix, Arc<Keys>)], seals: u64) -> Option<Self> {
        let exhausted: Vec<_> = users.iter().filter(|(_, keys)| keys.is_exhausted(seals)).collect();
        if exhausted.is_empty() && !self.store.is_exhausted(seals) {
            return None;
        }
        let mut next = self.clone();
        if next.store.is_exhausted(seals) {
            Arc::make_mut(&mut next.store).add_data_key(seals);
        }
        for (user, _) in exhausted {
            next.add_data_key(user, seals);
        }
        Some(next)
    }
}
