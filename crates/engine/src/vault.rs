//! One user's records in one store: their keys in the backend, and sealing and opening them.

use std::sync::Arc;

use memoryd_protocol::{Decode, Error, Id, Result, frame};
use memoryd_seal::{Compression, Keyring, Keys, Prefix};
use memoryd_store::{Backend, Bytes};
use serde::Serialize;

use crate::failure::{corrupt, from_store};
use crate::record::{Record, VectorRecord};
use crate::store::Store;

/// The first byte of every user's agenda key, so that one scan finds them all.
pub const AGENDAS: &[u8] = b"u";
const USER_DATA: &[u8] = b"d";

pub const SCAN_PAGE: usize = 128;

/// A kind of record. On its shelf, each has a name of 16 bytes: most often a memory's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Shelf {
    Fields = b'm',
    LargeValue = b'l',
    Vectors = b'v',
    Receipts = b'r',
    Preferences = b'p',
    Usage = b'a',
    Snapshot = b'i',
}

impl Shelf {
    pub const OF_MEMORIES: [Self; 3] = [Self::Fields, Self::LargeValue, Self::Vectors];
    pub const ALL: [Self; 7] = [
        Self::Fields,
        Self::LargeValue,
        Self::Vectors,
        Self::Receipts,
        Self::Preferences,
        Self::Usage,
        Self::Snapshot,
    ];

    /// What the keys of a user's records on it start with.
    pub fn of(self, user: &Prefix) -> Vec<u8> {
        [USER_DATA, user, &[self as u8]].concat()
    }

    pub fn key(self, user: &Prefix, name: Id) -> Bytes {
        Bytes::from([USER_DATA, user, &[self as u8], &name.to_bytes()].concat())
    }
}

pub fn agenda_key(user: &Prefix) -> Bytes {
    Bytes::from([AGENDAS, user].concat())
}

/// The user, shelf and name, if it is the key of a user's record.
pub fn parse_key(key: &[u8]) -> Option<(&Prefix, Shelf, Id)> {
    let (user, rest) = key.strip_prefix(USER_DATA)?.split_first_chunk()?;
    let shelf = Shelf::ALL.into_iter().find(|&shelf| rest.first() == Some(&(shelf as u8)))?;
    Some((user, shelf, name_in(key)))
}

/// The name of a record that is numbered, or alone on its shelf as number 0.
pub fn numbered(number: u64) -> Id {
    Id::from_bytes(u128::from(number).to_be_bytes())
}

/// What to read besides a memory's small fields.
#[derive(Clone, Copy, Default)]
pub struct Parts {
    pub value: bool,
    pub vector: bool,
}

impl Parts {
    pub const ALL: Self = Self { value: true, vector: true };

    pub fn value_if(value: bool) -> Self {
        Self { value, vector: false }
    }
}

/// Calls `visit` with each key and sealed record under `prefix`.
pub fn scan(
    backend: &dyn Backend,
    prefix: &[u8],
    mut visit: impl FnMut(&Bytes, &Bytes) -> Result<()>,
) -> Result<()> {
    let mut last: Option<Bytes> = None;
    loop {
        let mut page =
            backend.scan(prefix, last.as_ref().map(|key| &key[..]), SCAN_PAGE).map_err(from_store)?;
        page.iter().try_for_each(|(key, sealed)| visit(key, sealed))?;
        let Some((key, _)) = page.pop() else { return Ok(()) };
        last = Some(key);
    }
}

pub fn seal(keys: &Keys, key: &[u8], value: &impl Serialize) -> Bytes {
    Bytes::from(keys.seal(key, &frame::to_bytes(value), Compression::default()).into_bytes())
}

pub fn unseal(keys: &Keys, key: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
    keys.open(key, sealed).map_err(|error| corrupt(format_args!("a record does not open: {error}")))
}

/// A decoder's message could quote the record, and this error may be logged.
pub fn unreadable<E>(_: E) -> Error {
    corrupt("a record is in no known form")
}

pub fn open<T: Decode>(keys: &Keys, key: &[u8], sealed: &[u8]) -> Result<T> {
    frame::from_bytes(&unseal(keys, key, sealed)?).map_err(unreadable)
}

fn name_in(key: &[u8]) -> Id {
    Id::from_bytes(key.last_chunk().copied().unwrap_or_default())
}

pub struct Vault<'a> {
    pub store: &'a Store,
    pub prefix: Prefix,
    pub keys: Arc<Keys>,
    pub compression: Compression,
}

impl Vault<'_> {
    pub fn agenda_key(&self) -> Bytes {
        agenda_key(&self.prefix)
    }

    /// Whether the user has no record but their agenda.
    pub fn is_empty(&self) -> Result<bool> {
        let first = self.store.backend.scan(&[USER_DATA, &self.prefix].concat(), None, 1);
        Ok(first.map_err(from_store)?.is_empty())
    }

    pub fn key(&self, shelf: Shelf, name: Id) -> Bytes {
        shelf.key(&self.prefix, name)
    }

    /// The memory that a backend key is a part of, if it is one of this user's.
    pub fn memory_at(&self, key: &[u8]) -> Option<Id> {
        let (user, shelf, id) = parse_key(key)?;
        (*user == self.prefix && Shelf::OF_MEMORIES.contains(&shelf)).then_some(id)
    }

    pub fn receipt_name(&self, request_key: &str) -> Id {
        Id::from_bytes(self.keys.hash(request_key.as_bytes()))
    }

    pub fn seal(&self, shelf: Shelf, name: Id, plain: &[u8]) -> Bytes {
        // Vectors do not shrink enough to be kept compressed, and trying costs more than sealing them.
        let level = if shelf == Shelf::Vectors { 0 } else { self.compression.level };
        Bytes::from(
            self.keys
                .seal(&self.key(shelf, name), plain, Compression { level, ..self.compression })
                .into_bytes(),
        )
    }

    pub fn unseal(&self, shelf: Shelf, name: Id, sealed: &[u8]) -> Result<Vec<u8>> {
        let key = self.key(shelf, name);
        let under = |keyring: Arc<Keyring>| unseal(keyring.user(&self.prefix)?, &key, sealed).ok();
        // The user may have got a new key since this vault was made, here or through another daemon.
        unseal(&self.keys, &key, sealed).or_else(|error| {
            under(self.store.keyring()).or_else(|| under(self.store.newest_keyring()?)).ok_or(error)
        })
    }

    pub fn open<T: Decode>(&self, shelf: Shelf, name: Id, sealed: &[u8]) -> Result<T> {
        frame::from_bytes(&self.unseal(shelf, name, sealed)?).map_err(unreadable)
    }

    pub fn open_vectors(&self, id: Id, sealed: &[u8]) -> Result<VectorRecord> {
        rmp_serde::from_slice(&self.unseal(Shelf::Vectors, id, sealed)?).map_err(unreadable)
    }

    /// The records with one name on several shelves, all as of one commit.
    pub fn sealed<const N: usize>(&self, shelves: [Shelf; N], name: Id) -> Result<[Option<Bytes>; N]> {
        let mut found = self
            .store
            .backend
            .get_many(&shelves.map(|shelf| self.key(shelf, name)))
            .map_err(from_store)?
            .into_iter();
        Ok(std::array::from_fn(|_| found.next().flatten()))
    }

    /// The same for many names.
    pub fn sealed_many<const N: usize>(
        &self,
        shelves: [Shelf; N],
        names: &[Id],
    ) -> Result<Vec<[Option<Bytes>; N]>> {
        let keys: Vec<_> =
            names.iter().flat_map(|&name| shelves.map(|shelf| self.key(shelf, name))).collect();
        let mut found = self.store.backend.get_many(&keys).map_err(from_store)?.into_iter();
        Ok(names.iter().map(|_| std::array::from_fn(|_| found.next().flatten())).collect())
    }

    pub fn plain(&self, shelf: Shelf, name: Id) -> Result<Option<Vec<u8>>> {
        let [sealed] = self.sealed([shelf], name)?;
        sealed.map(|sealed| self.unseal(shelf, name, &sealed)).transpose()
    }

    pub fn get<T: Decode>(&self, shelf: Shelf, name: Id) -> Result<Option<T>> {
        self.plain(shelf, name)?.map(|plain| frame::from_bytes(&plain).map_err(unreadable)).transpose()
    }

    /// A few sealed records of a shelf, from just past `after`. Only the last page is empty.
    pub fn page(&self, shelf: Shelf, after: Option<Id>, limit: usize) -> Result<Vec<(Id, Bytes)>> {
        let after = after.map(|after| self.key(shelf, after));
        let page =
            self.store.backend.scan(&shelf.of(&self.prefix), after.as_ref().map(|key| &key[..]), limit);
        Ok(page.map_err(from_store)?.into_iter().map(|(key, sealed)| (name_in(&key), sealed)).collect())
    }

    pub fn each_sealed(&self, shelf: Shelf, mut visit: impl FnMut(Id, &[u8]) -> Result<()>) -> Result<()> {
        scan(&*self.store.backend, &shelf.of(&self.prefix), |key, sealed| visit(name_in(key), sealed))
    }

    pub fn record(&self, id: Id, parts: Parts) -> Result<Option<Record>> {
        self.get(Shelf::Fields, id)?.map_or(Ok(None), |small| self.complete(small, parts))
    }

    /// Adds `parts` to a record's small fields. If the memory has changed since, it gives the new one.
    pub fn complete(&self, small: Record, parts: Parts) -> Result<Option<Record>> {
        let lacks_value = |record: &Record| parts.value && record.has_large_value;
        let lacks_vector = |record: &Record| parts.vector && record.dimensions > 0;
        let id = small.memory.id;
        // The fields are read again with the other parts, so that all are of one commit.
        let [fields, value, vectors] = match (lacks_value(&small), lacks_vector(&small)) {
            (false, false) => return Ok(Some(small)),
            (false, true) if !parts.value => {
                let [fields, vectors] = self.sealed([Shelf::Fields, Shelf::Vectors], id)?;
                [fields, None, vectors]
            }
            _ => self.sealed(Shelf::OF_MEMORIES, id)?,
        };
        let Some(fields) = fields else { return Ok(None) };
        let mut record: Record = self.open(Shelf::Fields, id, &fields)?;
        let missing = || corrupt(format_args!("a part of memory {id} is missing"));
        if lacks_value(&record) {
            record.memory.content.value =
                Some(self.open(Shelf::LargeValue, id, &value.ok_or_else(missing)?)?);
        }
        if lacks_vector(&record) {
            record.memory.content.vector =
                self.open_vectors(id, &vectors.ok_or_else(missing)?)?.own_vector()?;
        }
        Ok(Some(record))
    }

    pub fn vectors(&self, id: Id) -> Result<Option<VectorRecord>> {
        let [sealed] = self.sealed([Shelf::Vectors], id)?;
        sealed.map(|sealed| self.open_vectors(id, &sealed)).transpose()
    }
}
