//! Index maintenance: drops dead entries and old receipts, and saves snapshots and use counts.
//!
//! Commits have the change log trimmed instead, because the log's bound must also hold between runs of this task.

use std::sync::Arc;
use std::time::Duration;

use memoryd_db::{Db, SaveMode, Topic, User};
use memoryd_protocol::{Id, Maintained, Millis, Result, UserId};
use memoryd_records::{DAY_MS, HOUR_MS, Receipt, RecordKind, codec};
use memoryd_store::Bytes;

use super::leases::TaskLeases;
use super::run::{Run, combine};

/// An index is compacted once one in this many of its entries is dead.
const DEAD_SHARE: usize = 8;

/// During a bulk load, snapshots are at least this far apart. A longer pause leaves more to replay after a crash.
const SNAPSHOT_PAUSE: Duration = Duration::from_millis(50);
const SNAPSHOT_RETRY: Duration = Duration::from_secs(60);

const RECEIPT_MS: Millis = DAY_MS;
/// Finding old receipts needs a scan, so they may accumulate for this long.
const RECEIPT_SLACK_MS: Millis = HOUR_MS;

pub async fn maintain_indexes(
    db: &Db,
    leases: &TaskLeases,
    run: Run,
    report: &mut Maintained,
) -> Result<bool> {
    let now = db.clock().now();
    let mut outcome = Ok(false);
    for id in db.loaded_users() {
        if let Some(user) = db.peek_user(&id) {
            outcome = combine(outcome, maintain_user(db, &user, run, report).await.map(|()| false));
        }
    }
    let too_old = now - RECEIPT_MS - if run == Run::Routine { RECEIPT_SLACK_MS } else { 0 };
    for (store, user) in leases.users_with(db.stores(), run.lease(), |pending_work| {
        pending_work.oldest_receipt.is_some_and(|oldest| oldest <= too_old)
    }) {
        outcome = combine(outcome, drop_old_receipts(db, store, &user, run, report).await.map(|()| false));
    }
    outcome
}

async fn maintain_user(db: &Db, user: &Arc<User>, run: Run, report: &mut Maintained) -> Result<()> {
    let compact = db.read(user, move |reader| {
        let user = reader.user();
        let index = user.index();
        let dead = index.dead_entries();
        let live = index.table().stored();
        drop(index);
        let dead = if run != Run::Routine || dead * DEAD_SHARE > live { dead } else { 0 };
        if dead > 0 && run != Run::Dry {
            user.compact_index();
        }
        Ok((dead as u64, user.wants_snapshot(run != Run::Routine)))
    });
    let (dead, wants_snapshot) = compact.await?;
    report.dead_entries += dead;
    if run != Run::Dry {
        db.save_usage(user).await?;
        report.snapshots += u64::from(
            wants_snapshot && db.save_snapshot(&user.lock_snapshot().await, SaveMode::Changes).await?,
        );
    }
    Ok(())
}

async fn drop_old_receipts(
    db: &Db,
    store: usize,
    user: &UserId,
    run: Run,
    report: &mut Maintained,
) -> Result<()> {
    let user = db.user(user).await?;
    let now = db.clock().now();
    let mut after = None;
    let mut oldest_kept = None;
    loop {
        let page = db.read(&user, move |reader| {
            let user_records = reader.stores()[store].user_records(reader.user().id());
            let dated = |(name, sealed): (Id, Bytes)| {
                // A damaged receipt counts as old.
                let receipt = user_records.open::<Receipt>(RecordKind::Receipts, name, &sealed);
                Ok((
                    name,
                    user_records.unless_damaged(RecordKind::Receipts, name, receipt)?.map_or(0, |it| it.at),
                ))
            };
            user_records.page(RecordKind::Receipts, after, codec::SCAN_PAGE)?.into_iter().map(dated).collect()
        });
        let page: Vec<(Id, Millis)> = page.await?;
        after = page.last().map(|(name, _)| *name);
        let (old, kept): (Vec<_>, Vec<_>) = page.into_iter().partition(|(_, at)| at + RECEIPT_MS <= now);
        oldest_kept = kept.iter().map(|(_, at)| *at).chain(oldest_kept).min();
        report.receipts += old.len() as u64;
        let commit = db.write(store, &user, move |txn| {
            for (name, _) in old {
                txn.set_record(RecordKind::Receipts, name, None);
            }
            if after.is_none() {
                txn.edit_pending_work(move |pending_work| pending_work.oldest_receipt = oldest_kept);
            }
            Ok(())
        });
        if run != Run::Dry {
            commit.await?;
        }
        if after.is_none() || db.stopping().is_cancelled() {
            return Ok(());
        }
    }
}

/// Saves the snapshots that are due between runs of index maintenance, until the daemon stops.
pub async fn keep_snapshots_recent(db: Db) {
    let mut due = db.subscribe(Topic::Snapshots);
    while db.stopping().run_until_cancelled(due.changed()).await.is_some() {
        let mut pause = SNAPSHOT_PAUSE;
        let users = db.loaded_users().into_iter().filter_map(|id| db.peek_user(&id));
        for user in users.filter(|user| user.is_snapshot_due()) {
            if let Err(error) = db.save_snapshot(&user.lock_snapshot().await, SaveMode::Changes).await {
                tracing::warn!(%error, "an index snapshot could not be saved");
                pause = SNAPSHOT_RETRY;
            }
        }
        db.stopping().run_until_cancelled(tokio::time::sleep(pause)).await;
    }
}

/// Runs at shutdown, so that the next start is quick.
pub async fn save_loaded_users(db: &Db) -> Result<()> {
    for user in db.loaded_users().iter().filter_map(|id| db.peek_user(id)) {
        db.save_usage(&user).await?;
        if db.read(&user, |reader| Ok(reader.user().wants_snapshot(false))).await? {
            db.save_snapshot(&user.lock_snapshot().await, SaveMode::Changes).await?;
        }
    }
    Ok(())
}
