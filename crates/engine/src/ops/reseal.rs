//! Seals a user's records again with the same content, in short steps between their writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memoryd_db::{Db, Reader, Transaction, User};
use memoryd_protocol::{Id, Result};
use memoryd_records::RecordKind;
use memoryd_store::Bytes;

use super::pace;

const STEP_TIME: Duration = Duration::from_millis(10);

/// A record as it is stored, and as it would be sealed now.
type Rewrite = (Id, Bytes, Bytes);

#[derive(Clone, Copy, PartialEq)]
pub enum ResealReason {
    /// Reseals the records whose size would change.
    Compression { is_dry: bool },
    /// Reseals the records that are under an older key.
    NewKey,
}

#[derive(Default)]
pub struct Resealed {
    pub records: u64,
    pub bytes_saved: i64,
    /// The work ended early because the daemon is stopping.
    pub was_cut_short: bool,
}

/// Adds to `done` as it goes, so that what was done before an error counts.
pub async fn reseal(
    db: &Db,
    store: usize,
    user: &Arc<User>,
    kinds: &[RecordKind],
    reason: ResealReason,
    done: &mut Resealed,
) -> Result<()> {
    for &kind in kinds {
        let mut after = None;
        let mut started = Instant::now();
        loop {
            let limit = pace::records_per_step(db);
            let step = db.read(user, move |reader| reseal_some(reader, store, kind, after, limit, reason));
            let Some((last, rewrites)) = step.await? else { break };
            if db.stopping().is_cancelled() {
                done.was_cut_short = true;
                return Ok(());
            }
            after = Some(last);
            done.records += rewrites.len() as u64;
            done.bytes_saved +=
                rewrites.iter().map(|(_, old, new)| old.len() as i64 - new.len() as i64).sum::<i64>();
            if !rewrites.is_empty() && reason != (ResealReason::Compression { is_dry: true }) {
                db.write(store, user, move |txn| stage_rewrites(txn, kind, rewrites)).await?;
            }
            pace::rest(db, started).await;
            started = Instant::now();
        }
    }
    Ok(())
}

/// Returns the last record examined and those that need rewriting, or `None` after the last record of the
/// kind.
fn reseal_some(
    reader: &Reader<'_>,
    store: usize,
    kind: RecordKind,
    after: Option<Id>,
    limit: usize,
    reason: ResealReason,
) -> Result<Option<(Id, Vec<Rewrite>)>> {
    let Some(user_records) = reader.stores()[store].user_records(reader.user().id()) else { return Ok(None) };
    let page = user_records.page(kind, after, limit)?;
    let started = Instant::now();
    let mut last = None;
    let mut rewrites = Vec::new();
    for (id, old) in page {
        last = Some(id);
        if reason == ResealReason::NewKey && user_records.keys.is_sealed_with_newest_key(&old) {
            continue;
        }
        let new = user_records.seal(kind, id, &user_records.unseal(kind, id, &old)?);
        rewrites.extend((reason == ResealReason::NewKey || new.len() != old.len()).then_some((id, old, new)));
        if started.elapsed() > STEP_TIME {
            break;
        }
    }
    Ok(last.map(|last| (last, rewrites)))
}

fn stage_rewrites(txn: &mut Transaction<'_>, kind: RecordKind, rewrites: Vec<Rewrite>) -> Result<()> {
    let Some(user_records) = txn.user_records() else { return Ok(()) };
    let ids: Vec<_> = rewrites.iter().map(|(id, ..)| *id).collect();
    for ((id, old, new), stored) in rewrites.into_iter().zip(user_records.sealed_many([kind], &ids)?) {
        // A record that was written or deleted meanwhile must not be brought back, and none may get an old
        // key.
        if stored == [Some(old)] && user_records.keys.is_sealed_with_newest_key(&new) {
            txn.set_resealed(kind, id, new);
        }
    }
    Ok(())
}
