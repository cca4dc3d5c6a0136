//! Saves a snapshot of a loaded user's index, by writing the parts that the stored snapshot lacks.
//!
//! The stored snapshot stays usable until the last commit, which replaces the manifest and deletes the old parts.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashSet;
use memoryd_index::{PartId, Snapshot};
use memoryd_protocol::{Code, Id, Result};
use memoryd_records::{RecordKind, Store, UserRecords, codec, numbered};

use crate::commit::pause::catch_up_all;
use crate::reader::{Reader, spawn_read};
use crate::reindex::refresh_if_outdated;
use crate::runtime::blocking;
use crate::state::DbState;
use crate::transaction::txn::Transaction;
use crate::users::manifest::{ChangeList, Manifest, PIECE_BYTES, Piece};
use crate::users::user::{MIN_SNAPSHOT_MEMORIES, User};
use crate::writers::Writers;

/// A commit takes pieces until it has this many bytes. Each commit queues behind the user's writes, so with smaller
/// ones the snapshot would fall ever further behind a bulk load.
const COMMIT_BYTES: usize = 2 * PIECE_BYTES;

#[derive(Clone, Copy, PartialEq)]
pub enum SaveMode {
    Changes,
    /// Keeps no record of the stored snapshot, and saves nothing of any deleted memory.
    Whole,
}

type EncodedPieces = Vec<(Piece, Vec<u8>)>;

struct Plan {
    /// The new manifest, with only the pieces that are stored already.
    manifest: Manifest,
    missing: Box<dyn Iterator<Item = (Piece, Vec<u8>)> + Send>,
    /// The number of unsaved changes that the snapshot covers.
    changes: u64,
    /// Whether there may be snapshot records that the stored manifest does not list.
    has_unlisted: bool,
}

/// A damaged manifest counts as empty, so that a save replaces it.
fn stored_manifest(home: &UserRecords<'_>) -> Result<Manifest> {
    match Manifest::read(home) {
        Err(error) if error.code == Code::Corrupt => Ok(Manifest::default()),
        read => read,
    }
}

fn split((part, bytes): (PartId, Vec<u8>)) -> EncodedPieces {
    (0..)
        .zip(bytes.chunks(PIECE_BYTES))
        .map(|(number, bytes)| (Piece { part, number }, bytes.to_vec()))
        .collect()
}

fn plan(Reader { db, user }: &Reader<'_>, mode: SaveMode) -> Result<Plan> {
    let home = db.stores.home().user_records(&user.id);
    let key_generation = home.keys.generation();
    catch_up_all(db)?;
    // The revisions are read first, so the index reflects at least these. Replaying a commit does no harm.
    let revisions = db.stores.revisions();
    refresh_if_outdated(db, user)?;
    // An erasure destroys the older keys, so what was deleted before it must not be sealed under this one.
    let is_key_new = user.compacted_under.swap(key_generation, Ordering::Relaxed) != key_generation;
    if (is_key_new || mode == SaveMode::Whole) && user.index().has_dead_data() {
        user.compact_index();
    }
    let index = user.index();
    let policy = user.policy();
    let changes = user.unsaved.load(Ordering::Relaxed);
    let snapshot =
        if index.table().stored() >= MIN_SNAPSHOT_MEMORIES { index.snapshot() } else { Snapshot::default() };
    drop(index);

    let stored = stored_manifest(&home)?;
    let has_unlisted = mode == SaveMode::Whole || stored.pieces.is_empty();
    let can_reuse = mode == SaveMode::Changes && stored.key_generation == key_generation;
    let wanted: HashSet<PartId> = snapshot.ids().collect();
    let mut pieces = stored.pieces;
    pieces.retain(|piece| can_reuse && wanted.contains(&piece.part));
    let reused: HashSet<PartId> = pieces.iter().map(|piece| piece.part).collect();
    let manifest = Manifest {
        shape: Manifest::shape_of(&db.stores, db.settings.model_name(), &policy),
        key_generation,
        root: snapshot.ids().last().unwrap_or_default(),
        pieces,
        unfinished: Vec::new(),
        revisions,
        damaged: db.stores.damaged_memories(&user.id).into_iter().map(|(_, id, _)| id).collect(),
    };
    let missing = Box::new(snapshot.encode(move |part| !reused.contains(&part)).flat_map(split));
    Ok(Plan { manifest, missing, changes, has_unlisted })
}

impl Plan {
    /// Returns the pieces for the next commit, and whether they are the last.
    fn next_pieces(&mut self) -> (EncodedPieces, bool) {
        let (mut pieces, mut size) = (Vec::new(), 0);
        while size < COMMIT_BYTES {
            let Some((piece, bytes)) = self.missing.next() else { return (pieces, true) };
            size += bytes.len();
            self.manifest.pieces.push(piece);
            pieces.push((piece, bytes));
        }
        (pieces, false)
    }
}

/// The caller must hold the user's snapshot lock. Returns whether a snapshot was saved.
pub(crate) async fn save_snapshot(
    db: &Arc<DbState>,
    writers: &Writers,
    user: &Arc<User>,
    mode: SaveMode,
) -> Result<bool> {
    // Until its manifest is saved, nothing else keeps the commits that follow the snapshot.
    let _holds: Vec<_> = db.stores.iter().map(Store::hold_log).collect();
    let mut plan = spawn_read(db, user, move |reader| plan(reader, mode)).await?;
    loop {
        let (pieces, is_last);
        ((pieces, is_last), plan) = blocking(move || Ok((plan.next_pieces(), plan))).await?;
        let Plan { manifest: Manifest { key_generation, .. }, has_unlisted, .. } = plan;
        let manifest = is_last.then(|| plan.manifest.clone());
        let write = writers.write(db.stores.home_position(), user, move |txn| {
            // Another daemon may be erasing what the snapshot holds, so it must not be sealed under a newer key.
            if txn.user_records().keys.generation() != key_generation {
                return Ok(false);
            }
            let mut stored = stored_manifest(&txn.user_records())?;
            stored.unfinished.extend(pieces.iter().map(|(piece, _)| piece));
            match manifest {
                Some(manifest) if !replace_manifest(txn, &stored, &manifest, has_unlisted)? => {
                    return Ok(false);
                }
                Some(_) => {}
                None => txn.set_record(RecordKind::Snapshot, numbered(0), Some(stored.encode())),
            }
            for (piece, bytes) in pieces {
                txn.set_record(RecordKind::Snapshot, piece.name(), Some(bytes));
            }
            Ok(true)
        });
        if !write.await? {
            return Ok(false);
        }
        if is_last {
            let less_saved = |now: u64| Some(now.saturating_sub(plan.changes));
            user.unsaved.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less_saved).ok();
            user.has_foreign_snapshot.store(false, Ordering::Relaxed);
            return Ok(!plan.manifest.pieces.is_empty());
        }
    }
}

/// Deletes every record that `new` does not need. Returns false if another daemon's save has deleted one that it
/// does need.
fn replace_manifest(
    txn: &mut Transaction<'_>,
    stored: &Manifest,
    new: &Manifest,
    has_unlisted: bool,
) -> Result<bool> {
    let mut unused: HashSet<Id> =
        stored.pieces.iter().chain(&stored.unfinished).map(|it| it.name()).collect();
    if !new.pieces.iter().all(|piece| unused.contains(&piece.name())) {
        return Ok(false);
    }
    if has_unlisted {
        let (home, mut after) = (txn.user_records(), None);
        while let page @ [.., (last, _)] = &home.page(RecordKind::Snapshot, after, codec::SCAN_PAGE)?[..] {
            unused.extend(page.iter().map(|(name, _)| name));
            after = Some(*last);
        }
    } else {
        unused.extend([numbered(0), ChangeList::name()]);
    }
    new.pieces.iter().for_each(|piece| _ = unused.remove(&piece.name()));
    unused.into_iter().for_each(|name| txn.set_record(RecordKind::Snapshot, name, None));
    if !new.pieces.is_empty() {
        txn.set_record(RecordKind::Snapshot, numbered(0), Some(new.encode()));
    }
    Ok(true)
}
