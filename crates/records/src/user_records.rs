//! Reads, seals and opens one user's records in one store.

use std::sync::Arc;

use memoryd_protocol::{Code, Decode, FullKey, Id, Result, frame};
use memoryd_seal::{Compression, Keyring, Keys, Prefix};
use memoryd_store::{Backend, Bytes};

use crate::codec;
use crate::damage::DamagedRecords;
use crate::error::{corrupt, from_store, unreadable};
use crate::layout::{RecordKind, name_in, parse_key, pending_work_key, user_key_prefix};
use crate::pending_work::PendingWork;
use crate::record::{Record, VectorRecord};
use crate::store_keys::StoreKeys;

/// What to read besides a memory's small fields.
#[derive(Clone, Copy, Default)]
pub struct Parts {
    pub value: bool,
    pub vector: bool,
}

impl Parts {
    pub const ALL: Self = Self { value: true, vector: true };

    #[inline]
    pub fn value_if(value: bool) -> Self {
        Self { value, vector: false }
    }
}

pub struct UserRecords<'a> {
    pub(crate) backend: &'a dyn Backend,
    pub(crate) store_keys: &'a StoreKeys,
    pub(crate) damaged: &'a DamagedRecords,
    pub prefix: Prefix,
    pub keys: Arc<Keys>,
    pub compression: Compression,
}

impl UserRecords<'_> {
    /// Returns the backend key and the sealed record.
    pub fn seal_pending_work(&self, pending_work: &PendingWork) -> (Bytes, Option<Bytes>) {
        let key = pending_work_key(&self.prefix);
        let sealed = codec::seal(&self.keys, &key, pending_work);
        (key, Some(sealed))
    }

    /// Returns whether the user has no record except their pending work.
    pub fn is_empty(&self) -> Result<bool> {
        let first = self.backend.scan(&user_key_prefix(&self.prefix), None, 1);
        Ok(first.map_err(from_store)?.is_empty())
    }

    #[inline]
    pub fn key(&self, kind: RecordKind, name: Id) -> Bytes {
        kind.key(&self.prefix, name)
    }

    /// Returns the id of the memory that a backend key belongs to, if it is one of this user's.
    pub fn memory_at(&self, key: &[u8]) -> Option<Id> {
        let (user, kind, id) = parse_key(key)?;
        (*user == self.prefix && RecordKind::OF_MEMORIES.contains(&kind)).then_some(id)
    }

    /// Returns `None` if `read` has found the record damaged, and remembers that. Any part of a memory that
    /// cannot be made again counts as its [`RecordKind::Fields`].
    pub fn unless_damaged<T>(&self, kind: RecordKind, name: Id, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if error.code == Code::Corrupt => {
                self.damaged.add(self.key(kind, name));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Returns the records of a kind that are known to be damaged. A memory comes with its key, if that is known.
    pub fn damaged(&self, kind: RecordKind) -> Vec<(Id, Option<FullKey>)> {
        let records = self.damaged.under(&kind.key_prefix(&self.prefix));
        records.into_iter().map(|(key, memory_key)| (name_in(&key), memory_key)).collect()
    }

    /// Opens a memory's sealed fields and adds `parts`. Returns `None` if the memory is damaged, or gone by now.
    pub fn readable(&self, id: Id, sealed: &[u8], parts: Parts) -> Result<Option<Record>> {
        let whole = self.open(RecordKind::Fields, id, sealed).and_then(|small| self.complete(small, parts));
        self.unless_damaged(RecordKind::Fields, id, whole).map(Option::flatten)
    }

    /// Like [`Self::record`], but a damaged memory counts as absent.
    pub fn readable_record(&self, id: Id, parts: Parts) -> Result<Option<Record>> {
        self.unless_damaged(RecordKind::Fields, id, self.record(id, parts)).map(Option::flatten)
    }

    pub fn receipt_name(&self, request_key: &str) -> Id {
        Id::from_bytes(self.keys.hash(request_key.as_bytes()))
    }

    pub fn seal(&self, kind: RecordKind, name: Id, plain: &[u8]) -> Bytes {
        // Vectors and snapshots do not shrink enough to be kept compressed, and trying costs more than sealing.
        let is_dense = matches!(kind, RecordKind::Vectors | RecordKind::Snapshot);
        let level = if is_dense { 0 } else { self.compression.level };
        Bytes::from(
            self.keys
                .seal(&self.key(kind, name), plain, Compression { level, ..self.compression })
                .into_bytes(),
        )
    }

    pub fn unseal(&self, kind: RecordKind, name: Id, sealed: &[u8]) -> Result<Vec<u8>> {
        let key = self.key(kind, name);
        let under = |keyring: Arc<Keyring>| codec::unseal(&keyring.user(&self.prefix), &key, sealed).ok();
        // The user may have got a new key since `self` was made, from this daemon or from another.
        codec::unseal(&self.keys, &key, sealed).or_else(|error| {
            under(self.store_keys.keyring())
                .or_else(|| under(self.store_keys.read_remote(self.backend)?))
                .ok_or(error)
        })
    }

    pub fn open<T: Decode>(&self, kind: RecordKind, name: Id, sealed: &[u8]) -> Result<T> {
        frame::from_bytes(&self.unseal(kind, name, sealed)?).map_err(unreadable)
    }

    pub fn open_vectors(&self, id: Id, sealed: &[u8]) -> Result<VectorRecord> {
        rmp_serde::from_slice(&self.unseal(RecordKind::Vectors, id, sealed)?).map_err(unreadable)
    }

    /// Returns the sealed records of several kinds that share one name, all as of one commit.
    pub fn sealed<const N: usize>(&self, kinds: [RecordKind; N], name: Id) -> Result<[Option<Bytes>; N]> {
        let mut found =
            self.backend.get_many(&kinds.map(|kind| self.key(kind, name))).map_err(from_store)?.into_iter();
        Ok(std::array::from_fn(|_| found.next().flatten()))
    }

    /// Like [`Self::sealed`], for many names.
    pub fn sealed_many<const N: usize>(
        &self,
        kinds: [RecordKind; N],
        names: &[Id],
    ) -> Result<Vec<[Option<Bytes>; N]>> {
        let keys: Vec<_> = names.iter().flat_map(|&name| kinds.map(|kind| self.key(kind, name))).collect();
        let mut found = self.backend.get_many(&keys).map_err(from_store)?.into_iter();
        Ok(names.iter().map(|_| std::array::from_fn(|_| found.next().flatten())).collect())
    }

    pub fn plain(&self, kind: RecordKind, name: Id) -> Result<Option<Vec<u8>>> {
        let [sealed] = self.sealed([kind], name)?;
        sealed.map(|sealed| self.unseal(kind, name, &sealed)).transpose()
    }

    pub fn get<T: Decode>(&self, kind: RecordKind, name: Id) -> Result<Option<T>> {
        self.plain(kind, name)?.map(|plain| frame::from_bytes(&plain).map_err(unreadable)).transpose()
    }

    /// Returns up to `limit` sealed records of a kind, starting after `after`. Only the last page is empty.
    pub fn page(&self, kind: RecordKind, after: Option<Id>, limit: usize) -> Result<Vec<(Id, Bytes)>> {
        let after = after.map(|after| self.key(kind, after));
        let page =
            self.backend.scan(&kind.key_prefix(&self.prefix), after.as_ref().map(|key| &key[..]), limit);
        Ok(page.map_err(from_store)?.into_iter().map(|(key, sealed)| (name_in(&key), sealed)).collect())
    }

    pub fn each_sealed(
        &self,
        kind: RecordKind,
        mut visit: impl FnMut(Id, &[u8]) -> Result<()>,
    ) -> Result<()> {
        codec::scan(self.backend, &kind.key_prefix(&self.prefix), |key, sealed| visit(name_in(key), sealed))
    }

    pub fn record(&self, id: Id, parts: Parts) -> Result<Option<Record>> {
        self.get(RecordKind::Fields, id)?.map_or(Ok(None), |small| self.complete(small, parts))
    }

    /// Adds `parts` to a record's small fields. If the memory has changed since, it returns the new version.
    pub fn complete(&self, small: Record, parts: Parts) -> Result<Option<Record>> {
        let lacks_value = |record: &Record| parts.value && record.has_large_value;
        let lacks_vector = |record: &Record| parts.vector && record.dimensions > 0;
        let id = small.memory.id;
        // The fields are read again with the other parts, so that all come from the same commit.
        let [fields, value, vectors] = match (lacks_value(&small), lacks_vector(&small)) {
            (false, false) => return Ok(Some(small)),
            (false, true) if !parts.value => {
                let [fields, vectors] = self.sealed([RecordKind::Fields, RecordKind::Vectors], id)?;
                [fields, None, vectors]
            }
            _ => self.sealed(RecordKind::OF_MEMORIES, id)?,
        };
        let Some(fields) = fields else { return Ok(None) };
        let mut record: Record = self.open(RecordKind::Fields, id, &fields)?;
        let missing = || corrupt(format_args!("a part of memory {id} is missing"));
        if lacks_value(&record) {
            record.memory.content.value =
                Some(self.open(RecordKind::LargeValue, id, &value.ok_or_else(missing)?)?);
        }
        if lacks_vector(&record) {
            record.memory.content.vector =
                self.open_vectors(id, &vectors.ok_or_else(missing)?)?.own_vector()?;
        }
        Ok(Some(record))
    }

    pub fn vectors(&self, id: Id) -> Result<Option<VectorRecord>> {
        let [sealed] = self.sealed([RecordKind::Vectors], id)?;
        sealed.map(|sealed| self.open_vectors(id, &sealed)).transpose()
    }
}
