//! A read's access to one user's memories.
//!
//! A read chooses memories in the index, releases the index, and then opens their records, so it waits for
//! no disk sync. If a record has changed in between, the read runs again while that user's commits are paused.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use memoryd_index::{Index, VersionRef};
use memoryd_protocol::{Id, Memory, Millis, Name, Result};
use memoryd_records::{
    Parts, Policy, Record, RecordKind, SHORT_LEASE, Stores, UserRecords, VectorRecord, corrupt, recovering,
    too_busy,
};
use parking_lot::RwLockReadGuard;

use crate::commit::pause::{FollowPause, WriteLeases, catch_up_all};
use crate::quarantine::quarantine_damaged;
use crate::read_error::{ReadError, ReadResult};
use crate::reindex::refresh_if_outdated;
use crate::runtime::blocking;
use crate::settings::Settings;
use crate::state::DbState;
use crate::users::user::User;

/// The most records that one call prefetches.
pub const PREFETCH_RECORDS: usize = 32;

/// The most attempts under a pause. Another daemon may still commit, even as the write lease is taken.
const PAUSED_TRIES: usize = 8;

/// Selects the large fields of a memory that a reply includes.
#[derive(Clone, Copy)]
pub struct Projection {
    pub text: bool,
    pub meta: bool,
    pub value: bool,
    /// Whether the value is included even if that needs a separate read.
    pub large_value: bool,
    pub vector: bool,
}

impl Projection {
    pub const LIGHT: Self = Self { text: true, meta: true, value: true, large_value: false, vector: false };

    pub fn new(fields: &Option<Vec<Name>>, with_vector: Option<bool>) -> Self {
        let names = |field: &str| fields.as_ref().map(|fields| fields.iter().any(|name| &**name == field));
        let has = |field| names(field).unwrap_or(true);
        let vector = with_vector == Some(true) || names("vector") == Some(true);
        Self { text: has("text"), meta: has("meta"), value: has("value"), large_value: has("value"), vector }
    }
}

pub struct Reader<'a> {
    pub(crate) db: &'a DbState,
    pub(crate) user: &'a User,
}

/// Runs `read` on a blocking thread.
pub(crate) async fn spawn_read<T: Send + 'static>(
    db: &Arc<DbState>,
    user: &Arc<User>,
    read: impl FnOnce(&Reader<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let db = Arc::clone(db);
    let user = Arc::clone(user);
    blocking(move || read(&Reader { db: &db, user: &user })).await
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn user(&self) -> &'a User {
        self.user
    }

    /// Locks the index for reading. Release it before [`Self::open`], and before any slow work.
    #[inline]
    pub fn index(&self) -> RwLockReadGuard<'a, Index> {
        self.user.index()
    }

    #[inline]
    pub fn policy(&self) -> Arc<Policy> {
        self.user.policy()
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.db.clock.now()
    }

    #[inline]
    pub fn stores(&self) -> &'a Stores {
        &self.db.stores
    }

    #[inline]
    pub fn settings(&self) -> &'a Settings {
        &self.db.settings
    }

    /// Runs `attempt`. If a write makes it stale, runs it again while this user's commits are paused.
    pub fn consistently<T>(&self, mut attempt: impl FnMut() -> ReadResult<T>) -> Result<T> {
        let Self { db, user } = self;
        let mut settled = || loop {
            let edits = user.quarantine.edits.load(Ordering::SeqCst);
            match attempt() {
                Ok(answer) => return Some(Ok(answer)),
                Err(ReadError::Failed(error)) => return Some(Err(error)),
                Err(ReadError::Stale) => {}
            }
            // A damaged memory looks stale until it has left the index.
            if let Err(error) = quarantine_damaged(db, user) {
                return Some(Err(error));
            }
            if user.quarantine.edits.load(Ordering::SeqCst) == edits {
                return None;
            }
        };
        if let Some(outcome) = settled() {
            return outcome;
        }
        for tries in 0..PAUSED_TRIES {
            catch_up_all(db)?;
            refresh_if_outdated(db, user)?;
            let _pause = user.pause_commits();
            let _leases = (tries > 0).then(|| WriteLeases::take(db, SHORT_LEASE)).transpose()?;
            let foreign_commits = user.foreign_commits();
            if let Some(outcome) = settled() {
                return outcome;
            }
            if !db.locks.iter().all(|locks| *locks.is_consistent.read()) {
                return Err(recovering());
            }
            catch_up_all(db)?;
            // Another thread may be about to count the commit that made the attempt stale.
            drop(FollowPause::begin(db));
            if user.foreign_commits() == foreign_commits && !user.outdated.is_set() {
                return Err(corrupt("a record is missing or out of date"));
            }
        }
        Err(too_busy())
    }

    /// Groups the ids of `refs` by store, and skips the stores that hold none of them.
    fn by_store(&self, refs: &[VersionRef]) -> impl Iterator<Item = (UserRecords<'_>, Vec<Id>)> {
        self.db.stores.iter().filter_map(move |store| {
            let ids: Vec<_> = refs.iter().filter(|it| store.holds(it.tier)).map(|it| it.id).collect();
            (!ids.is_empty()).then(|| (store.user_records(&self.user.id), ids))
        })
    }

    /// Visits the current version of each memory that still exists, with one call to each store.
    pub fn each_record(
        &self,
        refs: &[VersionRef],
        parts: Parts,
        mut visit: impl FnMut(Record),
    ) -> Result<()> {
        for (user_records, ids) in self.by_store(refs) {
            for (&id, [sealed]) in ids.iter().zip(user_records.sealed_many([RecordKind::Fields], &ids)?) {
                let Some(sealed) = sealed else { continue };
                if let Some(record) = user_records.readable(id, &sealed, parts)? {
                    visit(record);
                }
            }
        }
        Ok(())
    }

    /// Loads into the cache the records that are about to be opened.
    pub fn prefetch(&self, refs: impl Iterator<Item = VersionRef>) -> Result<()> {
        let cache = &self.db.cache;
        let user = &self.user.id;
        let missing: Vec<_> =
            refs.take(PREFETCH_RECORDS).filter(|&version_ref| cache.wants(user, version_ref)).collect();
        self.each_record(&missing, Parts::default(), |record| cache.add_prefetched(user, record))
    }

    /// Returns the memory's current version, which may be newer than `version_ref`, unless it is damaged.
    pub fn record(&self, version_ref: VersionRef, parts: Parts) -> Result<Option<Record>> {
        self.db.stores.of(version_ref.tier).user_records(&self.user.id).readable_record(version_ref.id, parts)
    }

    pub fn vectors(&self, version_ref: VersionRef) -> Result<Option<VectorRecord>> {
        Ok(self.vectors_of_all(&[version_ref])?.remove(&version_ref.id))
    }

    /// Reads the memories' vectors with one call to each store, since a server's cost is mostly per call.
    pub fn vectors_of_all(&self, refs: &[VersionRef]) -> Result<HashMap<Id, VectorRecord>> {
        let mut records = HashMap::default();
        for (user_records, ids) in self.by_store(refs) {
            for (&id, [sealed]) in ids.iter().zip(user_records.sealed_many([RecordKind::Vectors], &ids)?) {
                if let Some(sealed) = sealed {
                    let opened = user_records.open_vectors(id, &sealed);
                    records.extend(
                        user_records.unless_damaged(RecordKind::Vectors, id, opened)?.map(|it| (id, it)),
                    );
                }
            }
        }
        Ok(records)
    }

    /// Reads exactly this version, and bypasses the cache so that a scan does not flush it.
    pub fn fetch(&self, version_ref: VersionRef, parts: Parts) -> ReadResult<Record> {
        self.record(version_ref, parts)?
            .filter(|record| record.version_ref() == version_ref)
            .ok_or(ReadError::Stale)
    }

    /// Returns the memory in the form that a reply needs. The caller must not hold the index.
    pub fn open(&self, version_ref: VersionRef, projection: Projection) -> ReadResult<Memory> {
        self.db.read_activity.note();
        let cache = &self.db.cache;
        let user = &self.user.id;
        let (record, is_hit) =
            cache.record(user, version_ref, || self.fetch(version_ref, Parts::default()))?;
        if self.db.settings.collects_metrics() {
            self.db.metrics.count_cache_use(is_hit);
            self.user.metrics.count_cache_use(is_hit);
        }
        let mut memory = record.memory.clone();
        let content = &mut memory.content;
        if record.has_large_value && projection.large_value {
            let read = || {
                self.fetch(version_ref, Parts::value_if(true))?.memory.content.value.ok_or(ReadError::Stale)
            };
            content.value = Some(cache.large_value(user, version_ref, read)?);
        }
        if record.dimensions > 0 && projection.vector {
            content.vector =
                self.fetch(version_ref, Parts { value: false, vector: true })?.memory.content.vector;
        }
        content.text.take_if(|_| !projection.text);
        content.meta.take_if(|_| !projection.meta);
        content.value.take_if(|_| !projection.value);
        if memory.links.is_some() {
            // A link to an expired memory is hidden, though it stays in the record until the expiry task
            // runs.
            let index = self.index();
            let now = self.now();
            memory.retain_edges(|edge| index.table().by_id(edge.to).is_some_and(|row| row.is_visible(now)));
        }
        Ok(memory)
    }

    /// Counts one request that returned these memories.
    pub fn note_use(&self, ids: impl IntoIterator<Item = Id>, now: Millis) {
        self.user.usage.count_use(ids, now, || self.db.settings.collects_metrics());
    }
}
