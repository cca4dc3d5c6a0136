//! Applies other daemons' commits.
//!
//! The change log lists only keys, and the records that are then read may be newer than the log entry. So the
//! log and the records are read in rounds until the log has nothing new for the loaded users, and only then are
//! the changes queued for the indexes. No reader sees half a batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use memoryd_protocol::{Code, Error, Id, Result, Tier};
use memoryd_records::{
    ACCESS_TABLE_KEY, AccessTable, KEYRING_KEY, META_KEY, PENDING_WORK_PREFIX, Parts, PendingWork, Record,
    RecordKind, SHORT_LEASE, StoreMeta, codec, corrupt, from_store, numbered, open_pending_work, parse_key,
    pending_work_key, too_busy,
};
use memoryd_seal::Prefix;
use memoryd_store::{Bytes, Change, Head};

use super::lock::CommitGuard;
use crate::users::edits::{Edits, IndexEdit};
use crate::users::outdated::Refresh;
use crate::users::updates::Update;
use crate::users::user::User;

pub(crate) const COMMITS_AT_ONCE: usize = 64;
/// After this many rounds, the daemon takes the write lease so that the others wait.
const ROUNDS_BEFORE_LEASE: usize = 3;
const MAX_ROUNDS: usize = 20;

/// The records of one user that must be read again.
#[derive(Default)]
struct Touched {
    memories: BTreeSet<Id>,
    usage: bool,
}

struct RemoteUserChanges {
    user: Arc<User>,
    touched: Touched,
    refresh: Refresh,
    edits: BTreeMap<Id, IndexEdit>,
    usage: Option<Vec<u8>>,
    has_snapshot: bool,
}

#[derive(Default)]
struct RemoteChanges {
    head: Head,
    /// The keys of the store's own records and of pending work that must be read again.
    touched: BTreeSet<Bytes>,
    /// The metadata, and its sealed record.
    meta: Option<(StoreMeta, Bytes)>,
    access: Option<AccessTable>,
    pending_by_user: HashMap<Prefix, Option<PendingWork>>,
    users: HashMap<Prefix, RemoteUserChanges>,
    /// The log could not be followed. The server may have lost commits and reused their revisions.
    is_full_reload: bool,
    /// The number of this daemon's guarded commits that the log has shown. They are applied already.
    own: usize,
    /// Whether the latest reading of the log showed anything but the writes of users who are not loaded.
    is_concerned: bool,
}

/// Applies every commit that other daemons have made to the store.
pub(crate) fn catch_up(guard: &mut CommitGuard<'_>) -> Result<()> {
    let head = guard.store().head();
    apply_remote(guard, RemoteChanges { head, ..RemoteChanges::default() })
}

/// Starts to keep a newly loaded user's index up to date. The index must reflect all commits up to `since`.
pub(crate) fn follow(guard: &mut CommitGuard<'_>, user: &Arc<User>, since: Head) -> Result<()> {
    let prefix = guard.store().keyring().prefix(user.id.as_str());
    guard.state.followed.retain(|_, user| user.strong_count() > 0);
    guard.state.followed.insert(prefix, Arc::downgrade(user));
    apply_remote(guard, RemoteChanges { head: since, ..RemoteChanges::default() })
}

fn apply_remote(guard: &mut CommitGuard<'_>, mut remote: RemoteChanges) -> Result<()> {
    let mut failure = None;
    for round in 0..MAX_ROUNDS {
        if round == ROUNDS_BEFORE_LEASE && !guard.has_write_lease {
            guard.take_write_lease(SHORT_LEASE)?;
        }
        let before = remote.head;
        remote.is_concerned = false;
        read_log(guard, &mut remote, round == 0)?;
        if round == 0 && remote.own < guard.state.guards.ahead.len() && !remote.is_full_reload {
            // The server has lost a commit of this daemon's.
            collect_all_keys(guard, &mut remote)?;
        }
        // Other daemons may never stop writing for other users, so those commits are left for the next time.
        if round > 0 && !remote.is_concerned && failure.is_none() {
            remote.head = before;
        }
        if remote.head == before && (round > 0 || !remote.is_full_reload) {
            return failure.map_or(Ok(()), Err).map(|()| apply_changes(guard, remote));
        }
        failure = match read_records(guard, &mut remote) {
            // A record may be sealed under a key that was added after the keyring was read.
            Err(error) if error.code == Code::Corrupt => Some(error),
            read => read.map(|()| None)?,
        };
    }
    Err(too_busy())
}

/// Collects the keys that later commits touch. With `must_check`, it first checks that the server still has
/// the last known commit.
fn read_log(guard: &CommitGuard<'_>, remote: &mut RemoteChanges, mut must_check: bool) -> Result<()> {
    let backend = &guard.store().backend;
    loop {
        let known = remote.head;
        let overlap = u64::from(std::mem::take(&mut must_check));
        let mut commits = backend.changes(known.revision - overlap, COMMITS_AT_ONCE).map_err(from_store)?;
        let is_last = commits.as_ref().is_some_and(|commits| commits.len() < COMMITS_AT_ONCE);
        match commits.as_deref_mut() {
            Some([first, later @ ..]) if overlap == 1 && first.head == known => {
                collect_keys(guard, later, remote)
            }
            Some(later) if overlap == 0 => collect_keys(guard, later, remote),
            None if overlap == 1 && backend.head().map_err(from_store)? == known => return Ok(()),
            // The log may be trimmed up to exactly that commit, as it is after a compaction.
            None if overlap == 1 => continue,
            _ => return collect_all_keys(guard, remote),
        }
        if is_last {
            return Ok(());
        }
    }
}

fn user_of_pending_work(key: &[u8]) -> Option<&Prefix> {
    key.strip_prefix(PENDING_WORK_PREFIX)?.try_into().ok()
}

fn is_followed(guard: &CommitGuard<'_>, prefix: &Prefix) -> bool {
    guard.state.followed.get(prefix).is_some_and(|user| user.strong_count() > 0)
}

fn changes_of<'n>(
    guard: &CommitGuard<'_>,
    prefix: &Prefix,
    remote: &'n mut RemoteChanges,
) -> Option<&'n mut RemoteUserChanges> {
    let user = guard.state.followed.get(prefix)?.upgrade()?;
    Some(remote.users.entry(*prefix).or_insert_with(|| RemoteUserChanges {
        user,
        touched: Touched::default(),
        refresh: Refresh::Nothing,
        edits: BTreeMap::new(),
        usage: None,
        has_snapshot: false,
    }))
}

fn collect_keys(guard: &CommitGuard<'_>, commits: &mut [Change], remote: &mut RemoteChanges) {
    remote.head = commits.last().map_or(remote.head, |last| last.head);
    let (own, others): (Vec<_>, Vec<_>) =
        commits.iter_mut().partition(|commit| guard.state.guards.ahead.contains(&commit.head.commit));
    remote.own += own.len();
    for key in others.into_iter().flat_map(|commit| commit.keys.drain(..)) {
        let Some((prefix, kind, name)) = parse_key(&key) else {
            remote.is_concerned |= user_of_pending_work(&key).is_none_or(|it| is_followed(guard, it));
            remote.touched.insert(key);
            continue;
        };
        remote.is_concerned |= is_followed(guard, prefix);
        let Some(user) = changes_of(guard, prefix, remote) else { continue };
        match kind {
            RecordKind::Fields | RecordKind::LargeValue | RecordKind::Vectors => {
                _ = user.touched.memories.insert(name)
            }
            RecordKind::Preferences => user.refresh = user.refresh.max(Refresh::Policy),
            RecordKind::Usage => user.touched.usage = true,
            RecordKind::Snapshot => user.has_snapshot |= name == numbered(0),
            RecordKind::Receipts | RecordKind::Tombstone => {}
        }
    }
}

/// Marks every record and index to be read again, because the log no longer shows what has changed.
fn collect_all_keys(guard: &CommitGuard<'_>, remote: &mut RemoteChanges) -> Result<()> {
    let store = guard.store();
    let keyring = store.keyring();
    remote.head = store.backend.head().map_err(from_store)?;
    remote.is_full_reload = true;
    remote.is_concerned = true;
    if remote.head == Head::default() {
        return Err(store_gone());
    }
    tracing::warn!(
        "the change log does not reach back to this daemon's last commit, so the indexes are rebuilt"
    );
    remote.touched.extend([KEYRING_KEY, META_KEY, ACCESS_TABLE_KEY].map(Bytes::from));
    let known = store.users_with(|_| true);
    remote.touched.extend(known.iter().map(|user| pending_work_key(&keyring.prefix(user.as_str()))));
    codec::scan(&*store.backend, PENDING_WORK_PREFIX, |key, _| {
        remote.touched.insert(key.clone());
        Ok(())
    })?;
    for prefix in guard.state.followed.keys() {
        if let Some(user) = changes_of(guard, prefix, remote) {
            user.refresh = Refresh::PolicyAndIndex;
        }
    }
    Ok(())
}

/// A key is never destroyed while a record needs it, so the keyring may be ahead of the indexes.
fn read_keyring(guard: &CommitGuard<'_>) -> Result<()> {
    let store = guard.store();
    let wrapped = store.backend.keyring().map_err(from_store)?.ok_or_else(store_gone)?;
    let (keyring, master) = guard.db.master_keys.unwrap_remote(&wrapped)?;
    if keyring.prefix("") != store.keyring().prefix("") {
        return Err(store_gone());
    }
    store.keys.set_master(master);
    store.keys.set_keyring(Arc::new(keyring));
    Ok(())
}

/// Reads the records that are marked as touched. A record that fails to be read stays marked.
fn read_records(guard: &CommitGuard<'_>, remote: &mut RemoteChanges) -> Result<()> {
    if remote.touched.remove(&Bytes::from(KEYRING_KEY)) {
        read_keyring(guard)?;
    }
    let store = guard.store();
    let keyring = store.keyring();
    let keys = Vec::from_iter(remote.touched.clone());
    for keys in keys.chunks(codec::SCAN_PAGE) {
        for (key, sealed) in keys.iter().zip(store.backend.get_many(keys).map_err(from_store)?) {
            if key == META_KEY {
                let sealed = sealed.ok_or_else(|| corrupt("its metadata record is missing"))?;
                remote.meta = Some((codec::open(keyring.store(), key, &sealed)?, sealed));
            } else if key == ACCESS_TABLE_KEY {
                let access = sealed.map(|sealed| codec::open(keyring.store(), key, &sealed));
                remote.access = Some(access.transpose()?.unwrap_or_default());
            } else if let Some(&prefix) = user_of_pending_work(key) {
                let pending_work = sealed.map(|sealed| open_pending_work(&keyring, key, &sealed));
                remote.pending_by_user.insert(prefix, pending_work.transpose()?);
            }
        }
    }
    remote.touched.clear();
    remote.users.values_mut().try_for_each(|user| read_memories(guard, user))
}

fn read_memories(guard: &CommitGuard<'_>, remote: &mut RemoteUserChanges) -> Result<()> {
    let parts = Parts::value_if(remote.user.indexes_values.load(Ordering::Relaxed));
    let tiers: Arc<[Tier]> = guard.store().tiers.as_slice().into();
    let ids = Vec::from_iter(remote.touched.memories.iter().copied());
    remote.edits.extend(ids.iter().map(|&id| (id, IndexEdit::RemoteRemove(id, Arc::clone(&tiers)))));
    let user_records = guard.store().user_records(&remote.user.id);
    for ids in ids.chunks(codec::SCAN_PAGE) {
        for (&id, [fields, vectors]) in
            ids.iter().zip(user_records.sealed_many([RecordKind::Fields, RecordKind::Vectors], ids)?)
        {
            let Some(fields) = fields else { continue };
            let small: Record = user_records.open(RecordKind::Fields, id, &fields)?;
            let Some(record) = user_records.complete(small, parts)? else { continue };
            let vectors = vectors.map(|sealed| user_records.open_vectors(id, &sealed)).transpose();
            let vectors = match vectors {
                own if record.dimensions > 0 => own?,
                // If the daemon's vectors are damaged or from another model, the text is embedded again.
                made => made.ok().flatten().filter(|it| it.model == guard.db.settings.model_name()),
            };
            remote.edits.insert(id, IndexEdit::Remote(Box::new((record, vectors))));
        }
    }
    if remote.touched.usage {
        remote.usage = user_records.plain(RecordKind::Usage, numbered(0)).ok().flatten();
    }
    remote.touched = Touched::default();
    Ok(())
}

/// Queues the changes for the user's index, and returns the user.
fn queue_updates(guard: &CommitGuard<'_>, remote: RemoteUserChanges) -> Arc<User> {
    let RemoteUserChanges { user, refresh, edits, usage, has_snapshot, .. } = remote;
    if refresh != Refresh::Nothing {
        user.outdated.set(refresh);
    }
    if let Some(written) = &mut *user.written_remotely.lock() {
        written.extend(edits.keys().map(|&id| (guard.position, id)));
    }
    let edits = Update::Edits(Edits::new(edits.into_values().collect()), Arc::clone(&guard.db.cache));
    let updates = [Some(edits), usage.map(Update::Usage), has_snapshot.then_some(Update::Snapshot)];
    if user.updates.push(updates.into_iter().flatten(), || ()) {
        let user = Arc::clone(&user);
        guard.db.spawn(move |_| user.apply_updates());
    }
    user
}

fn apply_changes(guard: &mut CommitGuard<'_>, remote: RemoteChanges) {
    let db = guard.db;
    let store = guard.store();
    let _consistency = guard.lock_consistency();
    if remote.is_full_reload {
        db.cache.clear();
    }
    let mut users: Vec<_> = remote.users.into_values().map(|user| queue_updates(guard, user)).collect();
    let keyring = store.keyring();
    for (prefix, pending_work) in remote.pending_by_user {
        guard.state.guards.set(&pending_work_key(&prefix), None);
        match pending_work {
            Some(pending_work) => guard.publish_pending_work(pending_work),
            None => store.remove_users(|user| keyring.prefix(user.as_str()) == prefix),
        }
    }
    if let Some(access) = remote.access.filter(|_| guard.position == db.stores.home_position()) {
        db.settings.set_access(access);
        // Any user's quota may have changed.
        users.extend(guard.state.followed.values().filter_map(Weak::upgrade));
    }
    if let Some((meta, sealed)) = remote.meta {
        guard.state.meta = meta;
        guard.state.guards.set(&Bytes::from(META_KEY), Some(sealed));
    }
    guard.state.guards.ahead.clear();
    if remote.head != store.head() || remote.is_full_reload {
        guard.advance(remote.head);
    }
    store.set_own_revision(0);
    // This comes last, so that a write which sees the new count also sees all of the above.
    users.iter().for_each(|user| user.count_foreign_commit());
}

fn store_gone() -> Error {
    Error::unavailable("the server no longer has the store that this daemon opened; restart the daemon")
}
