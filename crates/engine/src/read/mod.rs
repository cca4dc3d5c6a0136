//! The operations that read memories.
//!
//! A read picks memories from the index, lets go of it, and then opens their records, so it holds up no
//! writer and waits for no sync. If a record has changed in between, the read runs again.

mod list;
mod recall;
mod select;

use std::sync::Arc;

use memoryd_index::Pick;
use memoryd_protocol::{Count, Counted, Error, Found, Get, Result, UserId, limits};

pub(crate) use self::select::Selector;
use crate::Engine;
use crate::engine::Core;
use crate::failure::{blocking, corrupt};
use crate::record::Record;
use crate::users::User;
use crate::vault::{Parts, Vault};

/// What a reply's memories may add up to, leaving room in the frame for the rest.
const REPLY_BYTES: usize = limits::FRAME_BYTES - 4096;

/// Why an attempt at a read ended early.
pub(crate) enum Halt {
    /// A record is not the one that the index chose.
    Stale,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) type Attempt<T> = Result<T, Halt>;

pub(crate) struct Reader<'a> {
    pub core: &'a Core,
    pub user: &'a User,
}

impl Reader<'_> {
    /// Runs `attempt`, and if a write gets in its way, runs it again between two commits.
    pub fn consistently<T>(&self, mut attempt: impl FnMut() -> Attempt<T>) -> Result<T> {
        match attempt() {
            Ok(answer) => return Ok(answer),
            Err(Halt::Failed(error)) => return Err(error),
            Err(Halt::Stale) => {}
        }
        let gates: Vec<_> = self.core.stores.iter().map(|store| store.in_step.read()).collect();
        attempt().map_err(|halt| match halt {
            Halt::Failed(error) => error,
            Halt::Stale if gates.iter().all(|in_step| **in_step) => {
                corrupt("a record is missing or out of date")
            }
            Halt::Stale => Error::unavailable("the store is recovering from a failed write"),
        })
    }

    pub fn vault(&self, pick: Pick) -> Result<Vault<'_>> {
        let store = &self.core.stores[self.core.store_of(pick.tier)];
        store.vault(&self.user.id).ok_or_else(|| corrupt("its keyring lacks a user's keys"))
    }

    pub fn fetch(&self, pick: Pick, parts: Parts) -> Attempt<Record> {
        self.vault(pick)?.record(pick.id, parts)?.filter(|record| record.pick() == pick).ok_or(Halt::Stale)
    }
}

impl Engine {
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        user: &Arc<User>,
        read: impl FnOnce(&Reader<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (core, user) = (Arc::clone(&self.core), Arc::clone(user));
        blocking(move || read(&Reader { core: &core, user: &user })).await
    }

    pub async fn get(&self, user: &UserId, get: Get) -> Result<Found> {
        let find = move |reader: &Reader<'_>| {
            let index = reader.user.index.read();
            let row = match &get.address.id {
                Some(id) => index.table().by_id(id.parse().ok()?),
                None => index.table().by_key(&get.address.place.full_key()?),
            };
            row.filter(|row| row.is_visible(reader.core.clock.now())).map(|row| row.pick())
        };
        let parts = Parts::of_reply(get.with_vector);
        self.read(&self.core.user(user).await?, move |reader| {
            let record =
                reader.consistently(|| find(reader).map(|pick| reader.fetch(pick, parts)).transpose())?;
            Ok(Found { memory: record.map(|record| record.memory) })
        })
        .await
    }

    pub async fn count(&self, user: &UserId, count: Count) -> Result<Counted> {
        self.read(&self.core.user(user).await?, move |reader| {
            let mut selector = Selector::new(&count.selection)?;
            reader.consistently(|| {
                selector
                    .select(reader, reader.core.clock.now(), |_, slots| Ok(Counted { count: slots.len() }))
            })
        })
        .await
    }
}
