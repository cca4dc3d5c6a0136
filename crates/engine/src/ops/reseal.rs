//! Seals a user's records again, in short steps between their writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memoryd_db::{Committer, Db, StoreEdit};
use memoryd_protocol::{Code, Id, Result, UserId, frame};
use memoryd_records::{Receipt, RecordKind, UserRecords, from_store};
use memoryd_store::Bytes;

use super::pace;

const STEP_TIME: Duration = Duration::from_millis(10);
/// A step ends at this size, so that it fits in the space that a full disk reserves for deletes.
const STEP_BYTES: usize = 1 << 20;
/// An erasure has a deadline and each step costs a disk sync, so it takes this many even while reads go on.
const FEWEST_TO_ERASE: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum ResealReason {
    /// Reseals the records whose size would change.
    Compression { is_dry: bool },
    /// Reseals the records that are under an older key, and leaves out what they repeat of deleted data.
    NewKey,
}

#[derive(Default)]
pub struct Resealed {
    pub records: u64,
    pub bytes_saved: i64,
    /// The work ended early because the daemon is stopping.
    pub was_cut_short: bool,
}

/// A record as it is stored, and as it should be. `None` deletes it.
struct Rewrite {
    name: Id,
    old: Bytes,
    new: Option<Bytes>,
}

struct Step {
    kind: RecordKind,
    /// The last record that was examined.
    last: Id,
    examined: usize,
    rewrites: Vec<Rewrite>,
}

/// Adds to `done` as it goes, so that what was done before an error counts.
pub async fn reseal(
    db: &Db,
    store: usize,
    user: &UserId,
    kinds: &[RecordKind],
    reason: ResealReason,
    done: &mut Resealed,
) -> Result<()> {
    let fewest = if reason == ResealReason::NewKey { FEWEST_TO_ERASE } else { 1 };
    for &kind in kinds {
        let mut after = None;
        let mut most = usize::MAX;
        loop {
            let started = Instant::now();
            let limit = pace::records_per_step(db).max(fewest).min(most);
            let id = user.clone();
            let prepare = db.blocking(move |db| {
                let user_records = db.stores()[store].user_records(&id);
                prepare_step(&user_records, kind, after, limit, reason)
            });
            let Some(step) = prepare.await? else { break };
            if db.stopping().is_cancelled() {
                done.was_cut_short = true;
                return Ok(());
            }
            after = Some(step.last);
            // Large records end a step early, and the rest of its page would be read again.
            most = 2 * step.examined;
            done.records += step.rewrites.len() as u64;
            let saved =
                |it: &Rewrite| it.old.len() as i64 - it.new.as_ref().map_or(0, |new| new.len()) as i64;
            done.bytes_saved += step.rewrites.iter().map(saved).sum::<i64>();
            match reason {
                _ if step.rewrites.is_empty() => {}
                ResealReason::Compression { is_dry: true } => {}
                ResealReason::Compression { is_dry: false } => write_step(db, store, user, step).await?,
                ResealReason::NewKey => write_step_in_reserve(db, store, user, step).await?,
            }
            pace::rest(db, started).await;
        }
    }
    Ok(())
}

/// Returns `None` after the last record of the kind.
fn prepare_step(
    user_records: &UserRecords<'_>,
    kind: RecordKind,
    after: Option<Id>,
    limit: usize,
    reason: ResealReason,
) -> Result<Option<Step>> {
    let page = user_records.page(kind, after, limit)?;
    let started = Instant::now();
    let mut step = Step { kind, last: Id::default(), examined: 0, rewrites: Vec::new() };
    let mut bytes = 0;
    for (name, old) in page {
        step.last = name;
        step.examined += 1;
        let new = match reason {
            ResealReason::NewKey if user_records.keys.is_sealed_with_newest_key(&old) => continue,
            ResealReason::NewKey => {
                // A damaged record stays as it is.
                let new =
                    user_records.unless_damaged(kind, name, under_new_key(user_records, kind, name, &old))?;
                let Some(new) = new else { continue };
                new
            }
            ResealReason::Compression { .. } => {
                let plain = user_records.unless_damaged(kind, name, user_records.unseal(kind, name, &old))?;
                let Some(plain) = plain else { continue };
                Some(user_records.seal(kind, name, &plain))
            }
        };
        if reason == ResealReason::NewKey || new.as_ref().is_some_and(|new| new.len() != old.len()) {
            bytes += old.len();
            step.rewrites.push(Rewrite { name, old, new });
        }
        if bytes >= STEP_BYTES || started.elapsed() > STEP_TIME {
            break;
        }
    }
    Ok((step.examined > 0).then_some(step))
}

fn under_new_key(
    user_records: &UserRecords<'_>,
    kind: RecordKind,
    name: Id,
    old: &[u8],
) -> Result<Option<Bytes>> {
    let plain = match kind {
        RecordKind::Snapshot => return Ok(None),
        RecordKind::Receipts => {
            frame::to_bytes(&user_records.open::<Receipt>(kind, name, old)?.without_text())
        }
        _ => user_records.unseal(kind, name, old)?,
    };
    Ok(Some(user_records.seal(kind, name, &plain)))
}

impl Step {
    /// A record that was written or deleted meanwhile must not be brought back, and none may get an old key.
    fn still_valid(&self, user_records: &UserRecords<'_>) -> Result<Vec<(Id, Option<Bytes>)>> {
        let names: Vec<_> = self.rewrites.iter().map(|rewrite| rewrite.name).collect();
        let stored = user_records.sealed_many([self.kind], &names)?;
        let valid = self.rewrites.iter().zip(stored).filter(|(Rewrite { old, new, .. }, [stored])| {
            stored.as_ref() == Some(old)
                && new.as_ref().is_none_or(|new| user_records.keys.is_sealed_with_newest_key(new))
        });
        Ok(valid.map(|(rewrite, _)| (rewrite.name, rewrite.new.clone())).collect())
    }
}

async fn write_step(db: &Db, store: usize, user: &UserId, step: Step) -> Result<()> {
    let step = Arc::new(step);
    let user = db.user(user).await?;
    db.write(store, &user, move |txn| {
        let user_records = txn.user_records();
        for (name, new) in step.still_valid(&user_records)? {
            if let Some(new) = new {
                txn.set_resealed(step.kind, name, new);
            }
        }
        Ok(())
    })
    .await
}

/// This needs no loaded index, and may use the space that a full disk reserves for deletes.
async fn write_step_in_reserve(db: &Db, store: usize, user: &UserId, step: Step) -> Result<()> {
    let (step, user) = (Arc::new(step), user.clone());
    let commit = move |committer: &mut Committer<'_>| {
        let user_records = committer.store().user_records(&user);
        let valid = step.still_valid(&user_records)?.into_iter();
        let records = valid.map(|(name, new)| (user_records.key(step.kind, name), new)).collect();
        committer.commit_edit(StoreEdit { records, ..StoreEdit::default() })
    };
    match db.exclusive(store, commit.clone()).await {
        // The earlier steps may have filled the reserve with the records that they replaced.
        Err(error) if error.code == Code::Unavailable && !db.stopping().is_cancelled() => {
            db.blocking(move |db| db.stores()[store].backend.reclaim().map_err(from_store)).await?;
            db.exclusive(store, commit).await
        }
        committed => committed,
    }
}
