//! The operations that change memories: which store each goes to, and the rules that they share.

mod forget;
mod import;
mod put;
mod receipt;
mod update;

use std::sync::Arc;

use memoryd_index::Row;
use memoryd_protocol::{
    Address, Batch, BatchResults, Code, Delete, Deleted, Digest, Error, Import, Memory, Name, Packed, Result,
    Step, StepResult,
};
use serde::Serialize;

pub(crate) use self::receipt::Receipt;
use crate::engine::Core;
use crate::failure::blocking;
use crate::record::Record;
use crate::transaction::{Cause, Transaction};
use crate::users::User;
use crate::{Caller, Engine};

/// A write that commits as one.
#[derive(Serialize)]
pub enum Write {
    One(Box<Step>),
    Batch(Batch),
    Import(Import),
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
        let user = self.core.user(&caller.user).await?;
        let prepared = Prepared { write, user, agent: caller.agent, store: 0 };
        if self.core.stores.len() == 1 {
            return Ok(prepared);
        }
        let core = Arc::clone(&self.core);
        blocking(move || Ok(Prepared { store: route(&core, &prepared)?, ..prepared })).await
    }

    /// Returns once the write has its place in the order. The inner future gives the reply.
    pub async fn submit(&self, prepared: Prepared) -> impl Future<Output = Result<Packed>> + use<> {
        let Prepared { write, user, agent, store } = prepared;
        let work = move |transaction: &mut Transaction<'_>| {
            let request_key = match &write {
                Write::One(step) => step.request_key(),
                Write::Batch(batch) => batch.request_key.as_ref(),
                Write::Import(import) => import.request_key.as_ref(),
            };
            let claim = request_key.map(|key| (key.clone(), Digest::of(&write)));
            transaction.once(claim, |transaction| match write {
                Write::One(step) => Packed::new(&transaction.step(*step, &agent)?),
                Write::Batch(batch) => Packed::new(&transaction.batch(batch, &agent)?),
                Write::Import(import) => Packed::new(&transaction.import(import, &agent)?),
            })
        };
        self.writers[store].submit(user, work).await
    }
}

fn route(core: &Core, Prepared { write, user, .. }: &Prepared) -> Result<usize> {
    let index = user.index.read();
    let tier_at = |address: &Address| match &address.id {
        Some(id) => Some(index.table().by_id(id.parse().ok()?)?.tier),
        None => Some(address.place.tier()),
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
    };
    let mut stores = tiers.into_iter().flatten().map(|tier| core.store_of(tier));
    let first = stores.next().unwrap_or(0);
    if stores.any(|store| store != first) {
        return Err(Error::new(
            Code::Unsupported,
            "this write spans tiers on different backends, so it cannot be atomic",
        ));
    }
    Ok(first)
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
        row.into_iter().for_each(|row| self.remove(row, Cause::Delete));
        Ok(Deleted { deleted })
    }

    /// The visible memory at an address.
    fn find(&mut self, address: &Address) -> Option<Row> {
        let row = match &address.id {
            Some(id) => self.by_id(id.parse().ok()?),
            None => self.by_key(&address.place.full_key()?),
        };
        self.visible(row.filter(|row| self.store.tiers.contains(&row.tier)))
    }

    /// Stages a whole memory, if its vector suits its collection.
    fn write(&mut self, memory: Memory, source: Option<Digest>) -> Result<()> {
        let record = Record::new(memory, self.stamp, self.now, source);
        self.check_space(&record)?;
        self.put(record);
        Ok(())
    }

    fn check_space(&self, record: &Record) -> Result<()> {
        let Memory { id, tier, collection, content, .. } = &record.memory;
        let Some(model) = &content.model else { return Ok(()) };
        // They all share one space, so any one of them tells which.
        let Some(space) = self.any_with_own_vector(*tier, collection, *id).and_then(Row::own_space) else {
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
