//! Index maintenance: dead entries, snapshots, use counts and old receipts.
//!
//! The change log is trimmed by the writer, since its bound must hold between two runs of this too.

use std::sync::Arc;

use memoryd_protocol::{Id, Maintained, Millis, Result, UserId};

use super::{Run, combine};
use crate::Engine;
use crate::lifetime::{DAY_MS, HOUR_MS};
use crate::read::Reader;
use crate::users::User;
use crate::vault::{SCAN_PAGE, Shelf};
use crate::write::Receipt;

/// An index is compacted once one in this many of its entries is dead.
const DEAD_SHARE: usize = 8;

const RECEIPT_MS: Millis = DAY_MS;
/// Finding old receipts takes a scan, so they are left to gather for this long.
const RECEIPT_SLACK_MS: Millis = HOUR_MS;

pub async fn run(engine: &Engine, run: Run, report: &mut Maintained) -> Result<bool> {
    let (core, now, mut outcome) = (&engine.core, engine.core.clock.now(), Ok(false));
    for id in core.users.loaded() {
        if let Some(user) = core.users.peek(&id) {
            outcome = combine(outcome, tidy(engine, &user, run, report).await.map(|()| false));
        }
    }
    let too_old = now - RECEIPT_MS - if run == Run::Routine { RECEIPT_SLACK_MS } else { 0 };
    for (store, user) in
        core.users_owed(run.duty(), |agenda| agenda.oldest_receipt.is_some_and(|oldest| oldest <= too_old))
    {
        outcome =
            combine(outcome, drop_old_receipts(engine, store, &user, run, report).await.map(|()| false));
    }
    outcome
}

async fn tidy(engine: &Engine, user: &Arc<User>, run: Run, report: &mut Maintained) -> Result<()> {
    let compact = engine.read(user, move |Reader { user, .. }| {
        let index = user.index.read();
        let (dead, live) = (index.dead_entries(), index.table().stored());
        drop(index);
        let dead = if run != Run::Routine || dead * DEAD_SHARE > live { dead } else { 0 };
        if dead > 0 && run != Run::Dry {
            user.index.write().compact();
        }
        Ok((dead as u64, user.wants_snapshot(run != Run::Routine)))
    });
    let (dead, wants_snapshot) = compact.await?;
    report.dead_entries += dead;
    if run != Run::Dry {
        engine.save_usage(user).await?;
        report.snapshots += u64::from(wants_snapshot && engine.save_snapshot(user).await?);
    }
    Ok(())
}

async fn drop_old_receipts(
    engine: &Engine,
    store: usize,
    user: &UserId,
    run: Run,
    report: &mut Maintained,
) -> Result<()> {
    let (user, now) = (engine.user(user).await?, engine.core.clock.now());
    let (mut after, mut oldest_kept) = (None, None);
    loop {
        let page = engine.read(&user, move |reader| {
            let Some(vault) = reader.core.stores[store].vault(&reader.user.id) else { return Ok(Vec::new()) };
            let dated = |(name, sealed): (Id, memoryd_store::Bytes)| {
                Ok((name, vault.open::<Receipt>(Shelf::Receipts, name, &sealed)?.at))
            };
            vault.page(Shelf::Receipts, after, SCAN_PAGE)?.into_iter().map(dated).collect()
        });
        let page: Vec<(Id, Millis)> = page.await?;
        after = page.last().map(|(name, _)| *name);
        let (old, kept): (Vec<_>, Vec<_>) = page.into_iter().partition(|(_, at)| at + RECEIPT_MS <= now);
        oldest_kept = kept.iter().map(|(_, at)| *at).chain(oldest_kept).min();
        report.receipts += old.len() as u64;
        let commit = engine.transact(store, &user, move |transaction| {
            old.into_iter().for_each(|(name, _)| transaction.set_record(Shelf::Receipts, name, None));
            if after.is_none() {
                transaction.note(move |agenda| agenda.oldest_receipt = oldest_kept);
            }
            Ok(())
        });
        if run != Run::Dry {
            commit.await?;
        }
        if after.is_none() || engine.core.stopping.is_cancelled() {
            return Ok(());
        }
    }
}

impl Engine {
    /// At shutdown, so that the next start is quick.
    pub(crate) async fn save_loaded_users(&self) -> Result<()> {
        for user in self.core.users.loaded().iter().filter_map(|id| self.core.users.peek(id)) {
            self.save_usage(&user).await?;
            if self.read(&user, |reader| Ok(reader.user.wants_snapshot(false))).await? {
                self.save_snapshot(&user).await?;
            }
        }
        Ok(())
    }
}
