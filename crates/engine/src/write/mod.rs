//! The operations that change memories: which store each goes to, and the rules that they share.

mod bounds;
mod configure;
mod forget;
mod import;
mod links;
mod put;
mod receipt;
mod sessions;
mod update;

use std::cell::OnceCell;
use std::sync::Arc;

use memoryd_embed::State;
use memoryd_index::Row;
use memoryd_protocol::{
    Address, Batch, BatchResults, Code, Delete, Deleted, Digest, EndSession, Error, EventType, Import, Link,
    Memory, Name, Packed, PruneSession, Result, Step, StepResult, Tier, Unlink,
};
use serde::Serialize;

pub(crate) use self::bounds::is_within;
pub(crate) use self::links::add_edge;
pub(crate) use self::receipt::Receipt;
use crate::engine::Core;
use crate::failure::blocking;
use crate::record::Record;
use crate::transaction::{Removal, Transaction};
use crate::users::User;
use crate::{Caller, Dispatch, Engine};

/// A write that commits as one.
#[derive(Clone, Serialize)]
pub enum Write {
    One(Box<Step>),
    Batch(Batch),
    Import(Import),
    Link(Link),
    Unlink(Unlink),
    PruneSession(PruneSession),
    EndSession(EndSession),
}

impl Write {
    fn request_key(&self) -> Option<&Name> {
        match self {
            Self::One(step) => step.request_key(),
            Self::Batch(Batch { request_key, .. })
            | Self::Import(Import { request_key, .. })
            | Self::Link(Link { request_key, .. })
            | Self::Unlink(Unlink { request_key, .. })
            | Self::PruneSession(PruneSession { request_key, .. })
            | Self::EndSession(EndSession { request_key, .. }) => request_key.as_ref(),
        }
    }
}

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

impl Engine {
    pub async fn prepare(&self, caller: Caller, write: Write) -> Result<Prepared> {
        let user = self.user(&caller.user).await?;
        let prepared = Prepared { write, user, agent: caller.agent, store: 0 };
        if self.core.stores.len() == 1 {
            return Ok(prepared);
        }
        let core = Arc::clone(&self.core);
        blocking(move || Ok(Prepared { store: route(&core, &prepared)?, ..prepared })).await
    }

    /// Returns once the write has its place in the order. The inner future gives the reply.
    pub async fn submit(
        &self,
        prepared: Prepared,
        dispatch: Dispatch,
    ) -> impl Future<Output = Result<Packed>> + use<> {
        let Prepared { write, user, agent, store } = prepared;
        let work = move |transaction: &mut Transaction<'_>| {
            let (mark, claim) =
                (transaction.mark(), write.request_key().map(|key| (key.clone(), Digest::of(&write))));
            let reply = transaction.once(claim, |transaction| transaction.run(write, &agent))?;
            Ok((reply, transaction.staged.changes[mark..].iter().any(|change| change.row.books.is_unjudged)))
        };
        let turn = Arc::clone(&user.writing).read_owned().await;
        let (written, engine) =
            (self.writers[store].submit(Arc::clone(&user), Some(turn), dispatch, work).await, self.clone());
        async move {
            let (reply, has_discoveries) = written.await?;
            engine.cut_links_elsewhere(&user).await;
            if has_discoveries && !matches!(engine.core.embedder.state(), State::Downloading { .. }) {
                // So that the next read sees their novelty.
                engine.core.stopping.run_until_cancelled(user.awaited.wait_for_judgement()).await;
            }
            Ok(reply)
        }
    }

    /// Runs `work` on a store's writer, and waits until it is durable.
    pub(crate) async fn transact<T: Send + 'static>(
        &self,
        store: usize,
        user: &Arc<User>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&user.writing).read_owned().await;
        let done =
            self.writers[store].submit(Arc::clone(user), Some(turn), Dispatch::Queued, work).await.await;
        self.cut_links_elsewhere(user).await;
        done
    }

    /// The same, for a caller that holds the user's `writing` lock alone.
    pub(crate) async fn transact_alone<T: Send + 'static>(
        &self,
        store: usize,
        user: &Arc<User>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.writers[store].submit(Arc::clone(user), None, Dispatch::Queued, work).await.await
    }

    /// A commit removes links in its own store only. Those that a crash leaves in another are never shown.
    async fn cut_links_elsewhere(&self, user: &Arc<User>) {
        loop {
            let gone = std::mem::take(&mut *user.cut_elsewhere.lock());
            if gone.is_empty() {
                return;
            }
            for writer in self.writers.iter() {
                let (gone, turn) = (gone.clone(), Arc::clone(&user.writing).read_owned().await);
                let cut = move |transaction: &mut Transaction<'_>| {
                    gone.into_iter().try_for_each(|(id, on_purpose)| transaction.cut_links_to(id, on_purpose))
                };
                if let Err(error) =
                    writer.submit(Arc::clone(user), Some(turn), Dispatch::Queued, cut).await.await
                {
                    tracing::warn!(%error, "links to deleted memories remain; `memoryd verify --repair` removes them");
                }
            }
        }
    }
}

fn spans_backends() -> Error {
    Error::new(Code::Unsupported, "this write spans tiers on different backends, so it cannot be atomic")
}

fn route(core: &Core, Prepared { write, user, .. }: &Prepared) -> Result<usize> {
    let caught_up = OnceCell::new();
    let tier_of = |id: &Name| {
        let find = || Some(user.index.read().table().by_id(id.parse().ok()?)?.tier);
        // Another daemon may just have written it.
        find().or_else(|| caught_up.get_or_init(|| core.catch_up()).as_ref().ok().and_then(|()| find()))
    };
    let tier_at = |address: &Address| address.id.as_ref().map_or(Some(address.place.tier()), tier_of);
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
        Write::Link(Link { from, .. }) | Write::Unlink(Unlink { from, .. }) => vec![tier_of(from)],
        Write::PruneSession(_) => vec![Some(Tier::Session)],
        Write::EndSession(_) => vec![Some(Tier::Working)],
    };
    caught_up.into_inner().transpose()?;
    let mut stores = tiers.into_iter().flatten().map(|tier| core.store_of(tier));
    let first = stores.next().unwrap_or(0);
    if stores.any(|store| store != first) { Err(spans_backends()) } else { Ok(first) }
}

fn check_version(expected: Option<u64>, row: Option<&Row>) -> Result<()> {
    let problem = match (expected, row.map(|row| row.version)) {
        (Some(0), Some(version)) => format!("`if_version` is 0, but the memory exists, at version {version}"),
        (Some(expected @ 1..), None) => format!("`if_version` is {expected}, but the memory does not exist"),
        (Some(expected), Some(version)) if expected != version => {
            format!("`if_version` is {expected}, but the memory is at version {version}")
        }
        _ => return Ok(()),
    };
    Err(Error::new(Code::Conflict, problem))
}

impl Transaction<'_> {
    fn run(&mut self, write: Write, agent: &Option<Name>) -> Result<Packed> {
        match write {
            Write::One(step) => Packed::new(&self.step(*step, agent)?),
            Write::Batch(batch) => Packed::new(&self.batch(batch, agent)?),
            Write::Import(import) => Packed::new(&self.import(import, agent)?),
            Write::Link(link) => Packed::new(&self.link(link)?),
            Write::Unlink(unlink) => Packed::new(&self.unlink(&unlink)?),
            Write::PruneSession(prune) => Packed::new(&self.prune_session(&prune)),
            Write::EndSession(end) => Packed::new(&self.end_session(end.session)?),
        }
    }

    fn step(&mut self, step: Step, agent: &Option<Name>) -> Result<StepResult> {
        match step {
            Step::Put(put) => self.put_fields(put, agent).map(StepResult::Stored),
            Step::Update(update) => self.update(update).map(StepResult::Updated),
            Step::Delete(delete) => self.delete(&delete).map(StepResult::Deleted),
        }
    }

    fn batch(&mut self, batch: Batch, agent: &Option<Name>) -> Result<BatchResults> {
        let steps = batch.ops.into_iter().enumerate();
        let results =
            steps.map(|(index, step)| self.step(step, agent).map_err(|error| error.at_index(index)));
        Ok(BatchResults { results: results.collect::<Result<_>>()? })
    }

    fn delete(&mut self, delete: &Delete) -> Result<Deleted> {
        let row = self.find(&delete.address);
        check_version(delete.if_version, row.as_ref())?;
        let deleted = row.is_some().into();
        row.into_iter().for_each(|row| self.remove(row, Removal::Delete));
        Ok(Deleted { deleted })
    }

    /// The visible memory at an address.
    fn find(&mut self, address: &Address) -> Option<Row> {
        let row = match &address.id {
            Some(id) => self.by_id(id.parse().ok()?),
            None => self.by_key(&address.place.full_key()?),
        };
        self.visible(row.filter(|row| self.is_here(row)))
    }

    /// Stages a whole memory, if its vector suits its collection.
    pub(crate) fn write(&mut self, record: Record) -> Result<()> {
        self.check_space(&record)?;
        self.put(record, Some(EventType::Put));
        Ok(())
    }

    pub(crate) fn check_space(&self, record: &Record) -> Result<()> {
        let Memory { id, tier, collection, content, .. } = &record.memory;
        let Some(model) = &content.model else { return Ok(()) };
        // They all share one space, so any one of them tells which.
        let mut others = self.rows(|table| table.with_own_vector(*tier, collection));
        let Some(space) =
            others.find(|row| row.id != *id && row.is_visible(self.now)).and_then(Row::own_space)
        else {
            return Ok(());
        };
        let (code, held, given) = if space.model != *model {
            (Code::EmbeddingSpaceMismatch, format!("model {:?}", &*space.model), format!("{:?}", &**model))
        } else if space.dimensions as u64 != record.dimensions {
            (
                Code::DimensionMismatch,
                format!("{} dimensions", space.dimensions),
                record.dimensions.to_string(),
            )
        } else {
            return Ok(());
        };
        Err(Error::new(code, format!("collection {:?} holds vectors of {held}, not {given}", &**collection)))
    }
}
