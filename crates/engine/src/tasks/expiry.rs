//! Acts on deadlines: frees the memories that a TTL or retention has hidden, and announces due reminders.
//!
//! Reads do not depend on this task, because they check each deadline themselves.

use std::time::Instant;

use memoryd_db::{Db, Removal, Transaction};
use memoryd_index::{ExpiryCause, Row, Timeline};
use memoryd_protocol::{EventType, Going, Id, Maintained, Result, UserId, limits};
use memoryd_records::lifetime::schedule;
use memoryd_records::{DAY_MS, GuardedClock, PendingWork};

use super::leases::TaskLeases;
use super::run::{Run, combine};
use crate::ops::pace;

pub async fn free_expired(db: &Db, leases: &TaskLeases, run: Run, report: &mut Maintained) -> Result<bool> {
    let freed = sweep(db, leases, Timeline::Ttl, run, report).await;
    if run == Run::Dry {
        return freed;
    }
    let reset = combine(freed, reset_early_reminders(db, leases, run).await);
    combine(reset, sweep(db, leases, Timeline::DueEventPending, run, report).await)
}

/// A reminder that was announced while the clock was more than a day ahead is announced again when it is due.
async fn reset_early_reminders(db: &Db, leases: &TaskLeases, run: Run) -> Result<bool> {
    let too_late = Some(db.clock().now() + DAY_MS);
    let mut outcome = Ok(false);
    for (store, user) in leases.users_with(db.stores(), run.lease(), |it| it.last_announced > too_late) {
        let limit = pace::records_per_step(db);
        let reset =
            async { db.write(store, &db.user(&user).await?, move |txn| reset_some(txn, limit)).await };
        outcome = combine(outcome, reset.await);
    }
    outcome
}

/// Returns whether there may be more to reset.
fn reset_some(txn: &mut Transaction<'_>, limit: usize) -> Result<bool> {
    let now = txn.now();
    let early = txn
        .committed()
        .timeline(Timeline::Due)
        .map(|(due_at, slot)| (due_at, txn.committed().row(slot)))
        .filter(|(due_at, row)| *due_at > now && row.derived.is_due_event_sent)
        .filter(|(_, row)| txn.is_here(row) && txn.by_id(row.id).is_some());
    let early: Vec<Id> = early.map(|(_, row)| row.id).take(limit).collect();
    for &id in &early {
        txn.touch(id, None, |record| record.announced = None)?;
    }
    let has_more = early.len() == limit;
    if !has_more {
        txn.edit_pending_work(move |pending_work| pending_work.last_announced = Some(now));
    }
    Ok(has_more)
}

pub async fn apply_retention(
    db: &Db,
    leases: &TaskLeases,
    run: Run,
    report: &mut Maintained,
) -> Result<bool> {
    sweep(db, leases, Timeline::Retention, run, report).await
}

/// Returns whether the clock is in too much doubt to delete by this timeline.
fn is_held(clock: &GuardedClock, timeline: Timeline) -> bool {
    match timeline {
        Timeline::Ttl => clock.are_ttls_held(),
        Timeline::Retention => clock.is_retention_held(),
        Timeline::Due | Timeline::DueEventPending => false,
    }
}

async fn sweep(
    db: &Db,
    leases: &TaskLeases,
    timeline: Timeline,
    run: Run,
    report: &mut Maintained,
) -> Result<bool> {
    if is_held(db.clock(), timeline) {
        return Ok(false);
    }
    let now = db.clock().now();
    let mut outcome = Ok(false);
    // After retention changes, the stored time of the next deadline is invalid. Any transaction refreshes it.
    let in_force = Some(db.settings().config().retention_digest);
    let is_outdated =
        |pending_work: &PendingWork| timeline == Timeline::Retention && pending_work.retention != in_force;
    let is_due = |pending_work: &PendingWork| pending_work.next_on(timeline).is_some_and(|time| time <= now);
    for (store, user) in leases.users_with(db.stores(), run.lease(), |pending_work| {
        is_due(pending_work) || is_outdated(pending_work)
    }) {
        outcome = combine(outcome, for_user(db, store, &user, timeline, run, report).await.map(|()| false));
    }
    outcome
}

async fn for_user(
    db: &Db,
    store: usize,
    user: &UserId,
    timeline: Timeline,
    run: Run,
    report: &mut Maintained,
) -> Result<()> {
    let user = db.user(user).await?;
    while !db.stopping().is_cancelled() {
        let started = Instant::now();
        let ids = match run {
            Run::Dry => {
                db.read(&user, move |reader| {
                    let index = reader.index();
                    let now = reader.now();
                    let due = schedule(index.table(), timeline, &reader.policy())
                        .take_while(|(time, _)| *time <= now);
                    Ok(due
                        .filter(|(_, row)| reader.stores().position_of(row.tier) == store)
                        .map(|(_, row)| row.id)
                        .collect())
                })
                .await?
            }
            _ => {
                let limit = pace::records_per_step(db);
                db.write(store, &user, move |txn| act_on(txn, timeline, limit)).await?
            }
        };
        match timeline {
            Timeline::Ttl => report.expired += ids.len() as u64,
            Timeline::Retention => report.past_retention += ids.len() as u64,
            Timeline::Due | Timeline::DueEventPending => {}
        }
        if timeline != Timeline::DueEventPending {
            let room = limits::REPORT_ITEMS.saturating_sub(report.memories.len());
            report.memories.extend(ids.iter().take(room).map(|&id| Going { user: user.id().clone(), id }));
        }
        if ids.is_empty() || run == Run::Dry {
            break;
        }
        pace::rest(db, started).await;
    }
    Ok(())
}

fn act_on(txn: &mut Transaction<'_>, timeline: Timeline, limit: usize) -> Result<Vec<Id>> {
    // The clock may have jumped since the task looked at it, or jumped back since the transaction began.
    if is_held(txn.clock(), timeline) {
        return Ok(Vec::new());
    }
    let now = txn.now().min(txn.clock().now());
    let due = schedule(txn.committed(), timeline, txn.policy())
        .take_while(|(time, _)| *time <= now)
        .map(|(_, row)| row);
    // A memory that this commit has already changed may have a new deadline.
    let due = due.filter(|row| txn.is_here(row) && !txn.is_changed(row.id));
    let due: Vec<Row> = due.take(limit).collect();
    let ids = due.iter().map(|row| row.id).collect();
    let last_due = due.last().and_then(Row::due_at).filter(|_| timeline == Timeline::DueEventPending);
    for row in due {
        if timeline == Timeline::DueEventPending {
            let event = Some(EventType::Due).filter(|_| row.is_visible(txn.now()) && !row.is_superseded);
            txn.touch(row.id, event, |record| record.announced = record.memory.content.due_at)?;
        } else {
            let removal = if row.derived.expiry_cause == ExpiryCause::MaxAge {
                Removal::Evict
            } else {
                Removal::Expire
            };
            txn.remove(row, removal);
        }
    }
    if last_due.is_some() {
        txn.edit_pending_work(move |it| it.last_announced = it.last_announced.max(last_due));
    }
    Ok(ids)
}
