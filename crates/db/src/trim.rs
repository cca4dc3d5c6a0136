//! Trims a store's change log without making any snapshot unusable.
//!
//! A load replays the commits that follow a snapshot. So before the log loses them, the ids that they changed
//! are added to the snapshot's change list. That takes one pass over the log, and loads no user.

use foldhash::HashMap;
use memoryd_protocol::{Result, UserId};
use memoryd_records::{RecordKind, Store, codec, from_store, numbered, parse_key};
use memoryd_seal::Prefix;
use memoryd_store::Bytes;

use crate::commit::committer::{Committer, StoreEdit};
use crate::commit::remote::COMMITS_AT_ONCE;
use crate::state::DbState;
use crate::users::manifest::{ChangeList, Manifest};

/// A longer list is not kept. Index maintenance normally replaces a snapshot long before that.
const MAX_CHANGES: usize = 200_000;

/// A snapshot that needs some of the commits that are about to be trimmed.
struct Behind {
    user: UserId,
    sealed_manifest: Bytes,
    list: ChangeList,
}

/// Starts a trim in the background if a commit has made one due.
pub(crate) fn trim_if_due(db: &DbState, store: usize) {
    let Some(revision) = db.locks[store].trim_due.lock().take() else { return };
    db.spawn(move |db| {
        if let Err(error) = trim_log(db, store, revision) {
            tracing::warn!(%error, "the change log could not be trimmed");
        }
    });
}

pub(crate) fn trim_log(db: &DbState, store: usize, revision: u64) -> Result<()> {
    let _alone = db.trimming.lock();
    if let Err(error) = keep_snapshots_usable(db, store, revision) {
        tracing::warn!(%error, "some index snapshots are now out of date, so those users' next load is slower");
    }
    db.stores[store].trim_log(revision)
}

fn keep_snapshots_usable(db: &DbState, position: usize, revision: u64) -> Result<()> {
    let store = &db.stores[position];
    let mut ready = Vec::new();
    let mut changed = HashMap::default();
    for behind in find_behind(db, position, revision)? {
        let from = behind.list.revisions[position];
        if store.pending_work(&behind.user).is_none_or(|it| store.last_change_at_most(&it) <= from) {
            ready.push(behind);
        } else if store.backend.changes(from, 1).map_err(from_store)?.is_some() {
            changed.insert(store.keyring().prefix(behind.user.as_str()), behind);
        }
    }
    list_changes(store, position, revision, &mut changed)?;
    ready.extend(changed.into_values().filter(|behind| behind.list.memories.len() <= MAX_CHANGES));
    for behind in &mut ready {
        behind.list.revisions[position] = revision;
    }
    ready.chunks(codec::SCAN_PAGE).try_for_each(|page| save_lists(db, page))
}

fn sealed_manifests<'a>(home: &Store, users: impl Iterator<Item = &'a UserId>) -> Result<Vec<Option<Bytes>>> {
    let keyring = home.keyring();
    let key_of = |user: &UserId| RecordKind::Snapshot.key(&keyring.prefix(user.as_str()), numbered(0));
    home.backend.get_many(&users.map(key_of).collect::<Vec<_>>()).map_err(from_store)
}

/// Even a user who has written nothing since their snapshot is behind, because they may write later.
fn find_behind(db: &DbState, position: usize, revision: u64) -> Result<Vec<Behind>> {
    let home = db.stores.home();
    let read = |(user, sealed_manifest): (&UserId, Option<Bytes>)| {
        let sealed_manifest = sealed_manifest?;
        let user_records = home.user_records(user);
        let manifest =
            Manifest::decode(&user_records.unseal(RecordKind::Snapshot, numbered(0), &sealed_manifest).ok()?);
        let list = ChangeList::read(&user_records, &manifest).ok()?;
        (*list.revisions.get(position)? < revision).then(|| Behind {
            user: user.clone(),
            sealed_manifest,
            list,
        })
    };
    let mut behind = Vec::new();
    for users in home.users_with(|_| true).chunks(codec::SCAN_PAGE) {
        behind.extend(users.iter().zip(sealed_manifests(home, users.iter())?).filter_map(read));
    }
    Ok(behind)
}

/// Adds to each list the memories that commits up to `revision` changed. If the log has a gap, it drops them all.
fn list_changes(
    store: &Store,
    position: usize,
    revision: u64,
    users: &mut HashMap<Prefix, Behind>,
) -> Result<()> {
    let mut done = users.values().map(|behind| behind.list.revisions[position]).min().unwrap_or(revision);
    while done < revision {
        let count = COMMITS_AT_ONCE.min((revision - done) as usize);
        let commits = store.backend.changes(done, count).map_err(from_store)?.unwrap_or_default();
        if commits.is_empty() {
            users.clear();
            break;
        }
        for commit in commits {
            done = commit.head.revision;
            for (prefix, kind, id) in commit.keys.iter().filter_map(|key| parse_key(key)) {
                if let Some(Behind { list, .. }) = users.get_mut(prefix)
                    && RecordKind::OF_MEMORIES.contains(&kind)
                    && list.revisions[position] < done
                {
                    list.add(position, id);
                }
            }
        }
    }
    Ok(())
}

fn save_lists(db: &DbState, page: &[Behind]) -> Result<()> {
    let home = db.stores.home();
    let seal = |behind: &Behind| behind.list.seal(&home.user_records(&behind.user));
    let sealed: Vec<_> = page.iter().map(seal).collect();
    Committer::exclusive(db, db.stores.home_position(), |committer| {
        let manifests = sealed_manifests(home, page.iter().map(|behind| &behind.user))?;
        let mut records = Vec::new();
        for ((behind, manifest), (key, list)) in page.iter().zip(manifests).zip(&sealed) {
            // The snapshot or the user's key may have been replaced meanwhile.
            if manifest.as_ref() == Some(&behind.sealed_manifest)
                && home.user_records(&behind.user).keys.is_sealed_with_newest_key(list)
            {
                records.push((key.clone(), Some(list.clone())));
            }
        }
        if records.is_empty() {
            return Ok(());
        }
        committer.commit_edit(StoreEdit { records, ..StoreEdit::default() })
    })
}
