//! One user's records in one store: their keys in the backend, and sealing and opening them.

use std::sync::Arc;

use memoryd_protocol::{Decode, Id, Result, frame};
use memoryd_seal::{Keys, Prefix};
use memoryd_store::{Backend, Bytes};
use serde::Serialize;

use crate::failure::{corrupt, from_store};
use crate::record::{Record, VectorRecord};

/// The first byte of every user's agenda key, so that one scan finds them all.
pub const AGENDAS: &[u8] = b"u";
const USER_DATA: &[u8] = b"d";

const SCAN_PAGE: usize = 512;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Shelf {
    Fields = b'm',
    LargeValue = b'l',
    Vectors = b'v',
    Receipts = b'r',
}

/// What to read besides a memory's small fields.
#[derive(Clone, Copy, Default)]
pub struct Parts {
    pub value: bool,
    pub vector: bool,
}

impl Parts {
    pub const ALL: Self = Self { value: true, vector: true };

    pub fn of_reply(with_vector: Option<bool>) -> Self {
        Self { value: true, vector: with_vector == Some(true) }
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
    Bytes::from(keys.seal(key, &frame::to_bytes(value)).into_bytes())
}

fn unseal(keys: &Keys, key: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
    keys.open(key, sealed).map_err(|error| corrupt(format_args!("a record does not open: {error}")))
}

/// A decoder's message could quote the record, and this error may be logged.
fn unreadable<E>(_: E) -> memoryd_protocol::Error {
    corrupt("a record is in no known form")
}

pub fn open<T: Decode>(keys: &Keys, key: &[u8], sealed: &[u8]) -> Result<T> {
    frame::from_bytes(&unseal(keys, key, sealed)?).map_err(unreadable)
}

pub struct Vault<'a> {
    pub backend: &'a dyn Backend,
    pub prefix: Prefix,
    pub keys: Arc<Keys>,
}

impl Vault<'_> {
    pub fn agenda_key(&self) -> Bytes {
        Bytes::from([AGENDAS, &self.prefix].concat())
    }

    fn shelf(&self, shelf: Shelf) -> Vec<u8> {
        [USER_DATA, &self.prefix, &[shelf as u8]].concat()
    }

    pub fn key(&self, shelf: Shelf, id: Id) -> Bytes {
        Bytes::from([USER_DATA, &self.prefix, &[shelf as u8], &id.to_bytes()].concat())
    }

    pub fn receipt_key(&self, request_key: &str) -> Bytes {
        Bytes::from([&self.shelf(Shelf::Receipts)[..], &self.keys.hash(request_key.as_bytes())].concat())
    }

    pub fn get<T: Decode>(&self, key: &Bytes) -> Result<Option<T>> {
        let [sealed] = self.get_sealed(std::array::from_ref(key))?;
        sealed.map(|sealed| open(&self.keys, key, &sealed)).transpose()
    }

    fn get_sealed<const N: usize>(&self, keys: &[Bytes; N]) -> Result<[Option<Bytes>; N]> {
        let mut found = self.backend.get_many(keys).map_err(from_store)?.into_iter();
        Ok(std::array::from_fn(|_| found.next().flatten()))
    }

    pub fn each<T: Decode>(&self, shelf: Shelf, mut visit: impl FnMut(&Bytes, T)) -> Result<()> {
        scan(self.backend, &self.shelf(shelf), |key, sealed| {
            open(&self.keys, key, sealed).map(|value| visit(key, value))
        })
    }

    pub fn record(&self, id: Id, parts: Parts) -> Result<Option<Record>> {
        let lacks_value = |record: &Record| parts.value && record.has_large_value;
        let lacks_vector = |record: &Record| parts.vector && record.dimensions > 0;
        let small = self.get::<Record>(&self.key(Shelf::Fields, id))?;
        if !small.as_ref().is_some_and(|record| lacks_value(record) || lacks_vector(record)) {
            return Ok(small);
        }

        // The fields are read again with the other parts, so that all are of one commit.
        let keys = [Shelf::Fields, Shelf::LargeValue, Shelf::Vectors].map(|shelf| self.key(shelf, id));
        let [Some(fields), value, vectors] = self.get_sealed(&keys)? else { return Ok(None) };
        let mut record: Record = open(&self.keys, &keys[0], &fields)?;
        let missing = || corrupt(format_args!("a part of memory {id} is missing"));
        if lacks_value(&record) {
            record.memory.content.value = Some(open(&self.keys, &keys[1], &value.ok_or_else(missing)?)?);
        }
        if lacks_vector(&record) {
            record.memory.content.vector =
                self.open_vectors(&keys[2], &vectors.ok_or_else(missing)?)?.own_vector()?;
        }
        Ok(Some(record))
    }

    fn open_vectors(&self, key: &[u8], sealed: &[u8]) -> Result<VectorRecord> {
        rmp_serde::from_slice(&unseal(&self.keys, key, sealed)?).map_err(unreadable)
    }

    pub fn vectors(&self, id: Id) -> Result<Option<VectorRecord>> {
        let keys = [self.key(Shelf::Vectors, id)];
        let [sealed] = self.get_sealed(&keys)?;
        sealed.map(|sealed| self.open_vectors(&keys[0], &sealed)).transpose()
    }

    pub fn each_vectors(&self, mut visit: impl FnMut(Id, VectorRecord) -> Result<()>) -> Result<()> {
        scan(self.backend, &self.shelf(Shelf::Vectors), |key, sealed| {
            let id = key.last_chunk().ok_or_else(|| unreadable(()))?;
            visit(Id::from_bytes(*id), self.open_vectors(key, sealed)?)
        })
    }
}
