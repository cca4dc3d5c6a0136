//! Frees expired memories, old receipts and idle indexes. Reads never rely on it.

use std::sync::Arc;

use memoryd_embed::State;
use memoryd_protocol::{Millis, Result, UserId, limits};

use super::combine;
use crate::Engine;
use crate::failure::blocking;
use crate::lifetime::{self, HOUR_MS};
use crate::read::Reader;
use crate::transaction::{Cause, ReceiptSweep, Transaction};
use crate::vault::Shelf;
use crate::write::Receipt;

const STEP_MEMORIES: usize = 1000;

const RECEIPT_MS: Millis = 24 * HOUR_MS;
/// Finding old receipts takes a scan, so they are left to gather for this long.
const RECEIPT_SLACK_MS: Millis = HOUR_MS;

pub async fn round(engine: Engine) -> Result<bool> {
    let core = Arc::clone(&engine.core);
    let now = blocking(move || {
        core.users.drop_idle();
        Ok(core.clock.now())
    });
    let (now, can_embed) = (now.await?, engine.core.embedder.state() == State::Ready);
    let is_past = |time: Option<Millis>| time.is_some_and(|time| time <= now);

    let mut outcome = Ok(false);
    for (store, holder) in engine.core.stores.iter().enumerate() {
        // Any transaction brings an agenda up to date, so this also clears a backlog that is done.
        for user in
            holder.users_with(|agenda| is_past(agenda.next_to_free) || (agenda.has_backlog && can_embed))
        {
            outcome = combine(outcome, free_expired(&engine, store, &user).await);
        }
        for user in holder
            .users_with(|agenda| is_past(agenda.oldest_receipt.map(|at| at + RECEIPT_MS + RECEIPT_SLACK_MS)))
        {
            outcome = combine(outcome, drop_old_receipts(&engine, store, &user, now).await);
        }
    }
    outcome
}

async fn free_expired(engine: &Engine, store: usize, user: &UserId) -> Result<bool> {
    let free = |transaction: &mut Transaction<'_>| {
        let due = lifetime::due_to_free(transaction.index.table(), transaction.now);
        // One that this group has written may have a new deadline.
        let due = due.filter(|row| {
            transaction.store.tiers.contains(&row.tier) && !transaction.staged.latest.contains_key(&row.id)
        });
        let due: Vec<_> = due.take(STEP_MEMORIES).cloned().collect();
        let found_work = !due.is_empty();
        due.into_iter().for_each(|row| transaction.remove(row, Cause::Expire));
        Ok(found_work)
    };
    engine.writers[store].run(&engine.core.user(user).await?, free).await
}

async fn drop_old_receipts(engine: &Engine, store: usize, user: &UserId, now: Millis) -> Result<bool> {
    let user = engine.core.user(user).await?;
    let find = move |reader: &Reader<'_>| {
        let mut sweep = ReceiptSweep { old: Vec::new(), oldest_kept: None };
        let Some(vault) = reader.core.stores[store].vault(&reader.user.id) else { return Ok(sweep) };
        vault.each(Shelf::Receipts, |key, receipt: Receipt| {
            if receipt.at + RECEIPT_MS <= now && sweep.old.len() < limits::BATCH_OPERATIONS {
                sweep.old.push(key.clone());
            } else {
                sweep.oldest_kept = Some(sweep.oldest_kept.unwrap_or(now).min(receipt.at));
            }
        })?;
        Ok(sweep)
    };
    let sweep = engine.read(&user, find).await?;
    let stage = engine.writers[store].run(&user, |transaction| {
        transaction.staged.receipt_sweep = Some(sweep);
        Ok(true)
    });
    stage.await
}
