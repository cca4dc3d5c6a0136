//! Routes a [`Write`] to its store, and runs it there in a transaction.

use std::cell::OnceCell;
use std::sync::Arc;

use memoryd_db::{Db, Dispatch, Transaction, User};
use memoryd_protocol::{
    Address, Batch, BatchResults, Digest, Link, Name, Packed, Result, Step, StepResult, Tier, Unlink,
};

use super::common::spans_backends;
use super::request::{Caller, Write};
use super::sessions::{end_session, prune_session};
use super::{delete, import, links, notes, put, update};
use crate::models::Models;

/// A write whose store is known.
pub struct Prepared {
    write: Write,
    user: Arc<User>,
    agent: Option<Name>,
    store: usize,
}

impl Prepared {
    /// Writes to the same store apply in the order submitted. Across stores, the caller must wait.
    pub fn store(&self) -> usize {
        self.store
    }
}

/// Loads the user, and finds the store that the write goes to.
pub async fn prepare(db: &Db, caller: Caller, write: Write) -> Result<Prepared> {
    let user = db.user(&caller.user).await?;
    let prepared = Prepared { write, user, agent: caller.agent, store: 0 };
    if db.stores().len() == 1 {
        return Ok(prepared);
    }
    db.blocking(move |db| Ok(Prepared { store: route(db, &prepared)?, ..prepared })).await
}

/// Returns once the write has its place in the order. The returned future yields the reply.
pub async fn submit(
    db: &Db,
    models: &Arc<Models>,
    prepared: Prepared,
    dispatch: Dispatch,
) -> impl Future<Output = Result<Packed>> + use<> {
    let Prepared { write, user, agent, store } = prepared;
    let work = move |txn: &mut Transaction<'_>| {
        let mark = txn.mark();
        let claim = write.request_key().map(|key| (key.clone(), Digest::of(&write)));
        let reply = txn.once(claim, |txn| run_write(txn, write, &agent))?;
        let has_discoveries = txn.changed_since(mark).any(|row| row.derived.needs_novelty_check);
        Ok((reply, has_discoveries))
    };
    let written = db.submit(store, Arc::clone(&user), dispatch, work).await;
    let db = db.clone();
    let models = Arc::clone(models);
    async move {
        let (reply, has_discoveries) = written.await?;
        if has_discoveries && !models.is_downloading() {
            // The reply waits so that the next read sees the discoveries' novelty.
            db.stopping().run_until_cancelled(user.awaited().wait_for_novelty()).await;
        }
        Ok(reply)
    }
}

fn run_write(txn: &mut Transaction<'_>, write: Write, agent: &Option<Name>) -> Result<Packed> {
    match write {
        Write::One(step) => match *step {
            Step::Delete(args) => Packed::new(&delete::delete_alone(txn, &args)?),
            step => Packed::new(&run_step(txn, step, agent)?),
        },
        Write::Batch(batch) => Packed::new(&run_batch(txn, batch, agent)?),
        Write::Import(args) => Packed::new(&import::import(txn, args, agent)?),
        Write::SyncNotes(args) => Packed::new(&notes::sync_notes(txn, &args, agent)?),
        Write::Link(args) => Packed::new(&links::link(txn, args)?),
        Write::Unlink(args) => Packed::new(&links::unlink(txn, &args)?),
        Write::PruneSession(args) => Packed::new(&prune_session(txn, &args)),
        Write::EndSession(args) => Packed::new(&end_session(txn, args.session)?),
    }
}

fn run_step(txn: &mut Transaction<'_>, step: Step, agent: &Option<Name>) -> Result<StepResult> {
    match step {
        Step::Put(args) => put::put(txn, args, agent).map(StepResult::Stored),
        Step::Update(args) => update::update(txn, args).map(StepResult::Updated),
        Step::Delete(args) => delete::delete(txn, &args).map(StepResult::Deleted),
    }
}

fn run_batch(txn: &mut Transaction<'_>, batch: Batch, agent: &Option<Name>) -> Result<BatchResults> {
    let steps = batch.ops.into_iter().enumerate();
    let results =
        steps.map(|(index, step)| run_step(txn, step, agent).map_err(|error| error.at_index(index)));
    Ok(BatchResults { results: results.collect::<Result<_>>()? })
}

/// Returns the position of the one store that holds every tier that the write touches.
fn route(db: &Db, Prepared { write, user, .. }: &Prepared) -> Result<usize> {
    let caught_up = OnceCell::new();
    let tier_of = |id: &Name| {
        let find = || Some(user.index().table().by_id(id.parse().ok()?)?.tier);
        // Another daemon may have only just written the memory.
        find().or_else(|| caught_up.get_or_init(|| db.catch_up()).as_ref().ok().and_then(|()| find()))
    };
    let tier_at = |address: &Address| {
        let damaged = || db.stores()[db.stores().damaged_at(user.id(), address)?.0].tiers.first().copied();
        address.id.as_ref().map_or(Some(address.place.tier()), tier_of).or_else(damaged)
    };
    let tiers_of = |step: &Step| match step {
        Step::Put(put) => [Some(put.fields.place.tier()), None],
        Step::Update(update) => {
            [tier_at(&update.address), update.set.as_ref().and_then(|set| set.0.place.tier)]
        }
        Step::Delete(delete) => [tier_at(&delete.address), None],
    };
    let tiers: Vec<_> = match write {
        Write::One(step) => tiers_of(step).to_vec(),
        Write::Batch(batch) => batch.ops.iter().flat_map(tiers_of).collect(),
        Write::Import(import) => {
            import.memories.iter().map(|memory| Some(memory.fields.place.tier())).collect()
        }
        Write::SyncNotes(sync) => vec![Some(sync.destination.place().tier())],
        Write::Link(Link { from, .. }) | Write::Unlink(Unlink { from, .. }) => vec![tier_of(from)],
        Write::PruneSession(_) => vec![Some(Tier::Session)],
        Write::EndSession(_) => vec![Some(Tier::Working)],
    };
    caught_up.into_inner().transpose()?;
    let mut stores = tiers.into_iter().flatten().map(|tier| db.stores().position_of(tier));
    let first = stores.next().unwrap_or(0);
    if stores.any(|store| store != first) { Err(spans_backends()) } else { Ok(first) }
}
