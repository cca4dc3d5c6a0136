//! Erases what users have deleted within a day, and finishes the erasures that were interrupted.

use std::sync::atomic::{AtomicBool, Ordering};

use memoryd_db::Db;
use memoryd_protocol::{Millis, Result, UserId};
use memoryd_records::{ErasureState, HOUR_MS};

use super::leases::{TaskLease, TaskLeases};
use crate::ops::admin::erasure::{erase, finish_erasure};
use crate::ops::write::forget::finish_forgetting;

/// An erasure rewrites all of a user's records, so it waits this long to cover many deletions. That leaves four
/// hours of the promised day for the work.
const DELAY_MS: Millis = 20 * HOUR_MS;
/// The users who are due within this time share the erasure of one who is due now, and its keyring commits.
const SHARING_MS: Millis = HOUR_MS;
/// An erasure that a request began is left to that request for this long.
const TAKEOVER_MS: Millis = HOUR_MS / 6;

/// Returns whether `wait_ms` have passed since `at`, or the clock has moved back too far to tell.
fn has_waited(at: Millis, wait_ms: Millis, now: Millis) -> bool {
    !(-HOUR_MS..wait_ms).contains(&(now - at))
}

#[derive(Default)]
pub struct Eraser {
    /// Whether the last run succeeded. If not, and at the start, an unfinished erasure may have nobody at work
    /// on it.
    is_caught_up: AtomicBool,
}

impl Eraser {
    pub async fn run(&self, db: &Db, leases: &TaskLeases) -> Result<bool> {
        let has_lease = leases.holds(db.stores().home_position(), TaskLease::Upkeep);
        let was_caught_up = self.is_caught_up.swap(false, Ordering::Relaxed);
        let outcome = erase_due(db, leases, was_caught_up).await;
        self.is_caught_up.store(has_lease && outcome.is_ok(), Ordering::Relaxed);
        if db.stopping().is_cancelled() { Ok(false) } else { outcome.map(|()| false) }
    }
}

/// Returns the users whose state passes `is_wanted` in a store whose upkeep this daemon does.
fn users_where(db: &Db, leases: &TaskLeases, is_wanted: impl Fn(ErasureState) -> bool) -> Vec<UserId> {
    let found = leases.users_with(db.stores(), Some(TaskLease::Upkeep), |it| is_wanted(it.erasure()));
    let mut users: Vec<_> = found.into_iter().map(|(_, user)| user).collect();
    users.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    users.dedup();
    users
}

async fn erase_due(db: &Db, leases: &TaskLeases, was_caught_up: bool) -> Result<()> {
    let now = db.clock().now();
    let is_abandoned = |began_at| !was_caught_up || has_waited(began_at, TAKEOVER_MS, now);
    let mut outcome = Ok(());
    for user in users_where(db, leases, |state| state.forgetting.is_some_and(|it| is_abandoned(it.began_at)))
    {
        outcome = outcome.and(finish_forgetting(db, &user).await);
    }

    let interrupted =
        users_where(db, leases, |state| state.renewal.is_some_and(|it| is_abandoned(it.began_at)));
    outcome = outcome.and(finish_erasure(db, &interrupted).await.map(drop));

    let deleted_before = |wait_ms| {
        users_where(db, leases, |state| state.deleted_at.is_some_and(|at| has_waited(at, wait_ms, now)))
    };
    if !deleted_before(DELAY_MS).is_empty() {
        outcome = outcome.and(erase(db, &deleted_before(DELAY_MS - SHARING_MS)).await.map(drop));
    }
    outcome
}
