//! The operations that read memories.
//!
//! A read picks memories from the index, lets go of it, and then opens their records, so it holds up no
//! writer and waits for no sync. If a record has changed in between, the read runs again.

mod analytics;
mod list;
mod recall;
mod related;
mod rerank;
mod search;
mod select;
mod sessions;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use memoryd_index::VersionRef;
use memoryd_protocol::{Count, Counted, Error, Found, Get, Id, Memory, Name, Result, UserId, limits};

pub(crate) use self::search::Ranked;
pub(crate) use self::select::Selector;
use crate::Engine;
use crate::engine::Core;
use crate::failure::{blocking, corrupt, in_place, internal, recovering, too_busy};
use crate::record::{Record, VectorRecord};
use crate::sharing::SHORT_TURN;
use crate::users::User;
use crate::vault::{Parts, Shelf, Vault};

/// What a reply's memories may add up to, leaving room in the frame for the rest.
const REPLY_BYTES: usize = limits::FRAME_BYTES - 4096;

const FETCHED_AHEAD: usize = 32;

/// Another daemon's commit may have been under way as this one took the turn.
const STILL_TRIES: usize = 5;

/// Why an attempt at a read ended early.
#[derive(Clone)]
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

/// Which of a memory's large fields a reply has.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub text: bool,
    pub meta: bool,
    pub value: bool,
    /// Whether it has the value even when that takes a read of its own.
    pub large_value: bool,
    pub vector: bool,
}

impl Shape {
    pub const LIGHT: Self = Self { text: true, meta: true, value: true, large_value: false, vector: false };

    pub fn new(fields: &Option<Vec<Name>>, with_vector: Option<bool>) -> Self {
        let names = |field: &str| fields.as_ref().map(|fields| fields.iter().any(|name| &**name == field));
        let has = |field| names(field).unwrap_or(true);
        let vector = with_vector == Some(true) || names("vector") == Some(true);
        Self { text: has("text"), meta: has("meta"), value: has("value"), large_value: has("value"), vector }
    }
}

pub(crate) struct Reader<'a> {
    pub core: &'a Core,
    pub user: &'a User,
}

impl Reader<'_> {
    /// Runs `attempt`, and if a write gets in its way, runs it again between two commits.
    pub fn consistently<T>(&self, mut attempt: impl FnMut() -> Attempt<T>) -> Result<T> {
        let mut outcome = attempt();
        if matches!(outcome, Err(Halt::Stale)) && self.core.is_shared() {
            self.core.catch_up()?;
            outcome = attempt();
        }
        for _ in 0..STILL_TRIES {
            match outcome {
                Ok(answer) => return Ok(answer),
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Stale) => {}
            }
            let still = self.core.hold_still(SHORT_TURN)?;
            outcome = match attempt() {
                Err(Halt::Stale) if !still.is_in_step() => return Err(recovering()),
                Err(Halt::Stale) if !still.has_moved()? => {
                    return Err(corrupt("a record is missing or out of date"));
                }
                Ok(answer) => return Ok(answer),
                other => other,
            };
        }
        Err(too_busy())
    }

    /// `None` if the user has been forgotten since the pick.
    fn vault(&self, pick: VersionRef) -> Option<Vault<'_>> {
        self.core.stores[self.core.store_of(pick.tier)].vault(&self.user.id)
    }

    /// The ids of `picks`, for each store that has some.
    fn by_store(&self, picks: &[VersionRef]) -> impl Iterator<Item = (Vault<'_>, Vec<Id>)> {
        self.core.stores.iter().filter_map(move |store| {
            let ids: Vec<_> =
                picks.iter().filter(|it| store.tiers.contains(&it.tier)).map(|it| it.id).collect();
            Some((store.vault(&self.user.id).filter(|_| !ids.is_empty())?, ids))
        })
    }

    /// Visits those of these memories that are still there, as they are now, with one call to each store.
    fn each_record(&self, picks: &[VersionRef], parts: Parts, mut visit: impl FnMut(Record)) -> Result<()> {
        for (vault, ids) in self.by_store(picks) {
            for (&id, [sealed]) in ids.iter().zip(vault.sealed_many([Shelf::Fields], &ids)?) {
                let Some(sealed) = sealed else { continue };
                vault
                    .complete(vault.open(Shelf::Fields, id, &sealed)?, parts)?
                    .into_iter()
                    .for_each(&mut visit);
            }
        }
        Ok(())
    }

    /// Brings into the cache the records that are about to be opened.
    pub fn fetch_ahead(&self, picks: impl Iterator<Item = VersionRef>) -> Result<()> {
        let (cache, user) = (&self.core.cache, &self.user.id);
        let missing: Vec<_> = picks.take(FETCHED_AHEAD).filter(|&pick| cache.wants(user, pick)).collect();
        self.each_record(&missing, Parts::default(), |record| cache.add_ahead(user, record))
    }

    /// The memory as it is now, which may not be as it was picked.
    pub fn record(&self, pick: VersionRef, parts: Parts) -> Result<Option<Record>> {
        self.vault(pick).map_or(Ok(None), |vault| vault.record(pick.id, parts))
    }

    pub fn vectors(&self, pick: VersionRef) -> Result<Option<VectorRecord>> {
        self.vault(pick).map_or(Ok(None), |vault| vault.vectors(pick.id))
    }

    /// Straight from the store, for reads that would only flush the cache.
    pub fn fetch(&self, pick: VersionRef, parts: Parts) -> Attempt<Record> {
        self.record(pick, parts)?.filter(|record| record.version_ref() == pick).ok_or(Halt::Stale)
    }

    /// A memory as a reply has it. The caller must not hold the index.
    pub fn open(&self, pick: VersionRef, shape: Shape) -> Attempt<Memory> {
        self.core.tasks.pace.note_read();
        let (cache, user) = (&self.core.cache, &self.user.id);
        let (record, is_hit) = cache.record(user, pick, || self.fetch(pick, Parts::default()))?;
        self.core.note_cache_use(self.user, is_hit);
        let mut memory = record.memory.clone();
        let content = &mut memory.content;
        if record.has_large_value && shape.large_value {
            let read = || self.fetch(pick, Parts::value_if(true))?.memory.content.value.ok_or(Halt::Stale);
            content.value = Some(cache.large_value(user, pick, read)?);
        }
        if record.dimensions > 0 && shape.vector {
            content.vector = self.fetch(pick, Parts { value: false, vector: true })?.memory.content.vector;
        }
        content.text.take_if(|_| !shape.text);
        content.meta.take_if(|_| !shape.meta);
        content.value.take_if(|_| !shape.value);
        if memory.links.is_some() {
            // A link to an expired memory is gone with it, though it stays in the record until the sweep.
            let (index, now) = (self.user.index.read(), self.core.clock.now());
            memory.retain_edges(|edge| index.table().by_id(edge.to).is_some_and(|row| row.is_visible(now)));
        }
        Ok(memory)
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

    /// For the reads that must be quick. See [`in_place`].
    pub(crate) async fn read_in_place<T>(
        &self,
        user: &User,
        read: impl FnOnce(&Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let _turn = self.core.reads_in_place.acquire().await;
        let read = AssertUnwindSafe(|| read(&Reader { core: &self.core, user }));
        in_place(|| catch_unwind(read)).map_err(|_| internal())?
    }

    pub async fn get(&self, user: &UserId, get: Get) -> Result<Found> {
        let shape = Shape::new(&None, get.with_vector);
        self.read_in_place(&*self.user(user).await?, move |reader| {
            let now = reader.core.clock.now();
            let find =
                || search::find(&reader.user.index.read(), &get.address, now).map(|row| row.version_ref());
            let memory = reader.consistently(|| find().map(|pick| reader.open(pick, shape)).transpose())?;
            reader.note_use(memory.iter().map(|memory| memory.id).filter(|_| get.peek != Some(true)), now);
            Ok(Found { memory })
        })
        .await
    }

    pub async fn count(&self, user: &UserId, count: Count) -> Result<Counted> {
        self.read(&self.user(user).await?, move |reader| {
            let mut selector = Selector::new(&count.selection)?;
            reader.consistently(|| {
                selector
                    .select(reader, reader.core.clock.now(), |_, slots| Ok(Counted { count: slots.len() }))
            })
        })
        .await
    }
}
