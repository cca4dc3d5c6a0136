//! Builds a user's index: from their snapshot if it will do, or else from their records.

use std::sync::Arc;

use memoryd_index::{Codes, Index, Row};
use memoryd_protocol::{Code, Id, Result, UserId};
use parking_lot::RwLock;

use super::{Usage, User};
use crate::commit::Committer;
use crate::engine::Core;
use crate::policy::Policy;
use crate::record::VectorRecord;
use crate::store::Store;
use crate::vault::{Parts, Shelf, numbered};

impl Core {
    pub(super) fn load(&self, id: UserId) -> Result<Arc<User>> {
        let heads: Vec<_> = self.stores.iter().map(Store::head).collect();
        let policy = self.read_policy(&id)?;
        let (index, unsaved) = match self.restore_snapshot(&id, &policy) {
            Ok(Some(restored)) => restored,
            unusable => {
                if let Err(error) = unusable {
                    tracing::warn!(%error, "an index snapshot cannot be used, so the index is built from the records");
                }
                let index = self.build_index(&id, &policy)?;
                let unsaved = index.table().stored() as u64;
                (index, unsaved)
            }
        };
        let user = Arc::new(User {
            usage: Usage::read(self.home_store().vault(&id), index.table()),
            id,
            index: RwLock::new(index),
            policy: RwLock::new(Arc::new(policy)),
            writing: Arc::default(),
            meters: Arc::default(),
            saving: Default::default(),
            awaited: Default::default(),
            unsaved: unsaved.into(),
            cut_elsewhere: Default::default(),
        });
        user.awaited.update(&user.index.read(), &[]);
        for (position, since) in heads.into_iter().enumerate().filter(|(at, _)| self.stores[*at].is_shared())
        {
            Committer::new(self, position).follow(&user, since)?;
        }
        Ok(user)
    }

    pub fn read_policy(&self, user: &UserId) -> Result<Policy> {
        let saved = self.home_store().vault(user).map(|vault| vault.get(Shelf::Preferences, numbered(0)));
        Policy::new(saved.transpose()?.flatten().unwrap_or_default(), self.tuning().config.retention)
    }

    /// No write to the user may be under way.
    pub fn build_index(&self, user: &UserId, policy: &Policy) -> Result<Index> {
        let (mut index, parts) =
            (Index::new(policy.field_paths.clone()), Parts::value_if(policy.indexes_values()));
        for vault in self.stores.iter().filter_map(|store| store.vault(user)) {
            vault.each_sealed(Shelf::Fields, |id, sealed| {
                let record = vault.complete(vault.open(Shelf::Fields, id, sealed)?, parts)?;
                record.iter().for_each(|record| index.put(record.entry(policy)));
                Ok(())
            })?;
            vault.each_sealed(Shelf::Vectors, |id, sealed| {
                self.attach(&mut index, id, vault.open_vectors(id, sealed))
            })?;
        }
        Ok(index)
    }

    pub(super) fn attach(&self, index: &mut Index, id: Id, vectors: Result<VectorRecord>) -> Result<()> {
        let codes = index.table().by_id(id).map_or(Ok(None), |row| self.codes_for(row, vectors))?;
        codes.into_iter().for_each(|codes| index.set_vectors(id, codes));
        Ok(())
    }

    /// The daemon's vectors are left out if they are stale or damaged, which has them made again.
    pub fn codes_for(&self, row: &Row, vectors: Result<VectorRecord>) -> Result<Option<Codes>> {
        match vectors {
            Ok(vectors) if vectors.suits(row, self.embedder.name()) => vectors.codes().map(Some),
            Err(error) if error.code != Code::Corrupt || row.own_space().is_some() => Err(error),
            _ => Ok(None),
        }
    }
}
