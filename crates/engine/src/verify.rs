//! `verify`: opens every record, and checks the indexes and links against them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memoryd_index::{Index, Row};
use memoryd_protocol::{Code, Damage, Error, Id, Result, UserId, Verified, Verify, limits};

use crate::Engine;
use crate::engine::Core;
use crate::failure::{blocking, too_busy};
use crate::policy::Policy;
use crate::record::Record;
use crate::transaction::Transaction;
use crate::users::User;
use crate::vault::{Parts, Shelf, Vault};

/// What `repair` can do about a fault.
#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    /// The data is lost, and only a backup has it.
    None,
    /// The record is of no use, or is made again from others.
    Drop(usize, Shelf, Id),
    CutLinksTo(Id),
    RebuildIndex,
}

struct Inspection<'a> {
    core: &'a Core,
    /// Absent if the user's index does not load.
    indexed: Option<(&'a Index, &'a Policy)>,
    records: u64,
    /// By id, whether each has a large value and its own vector; `None` if its record does not open.
    memories: HashMap<Id, Option<(bool, bool)>>,
    links: Vec<(Id, Id)>,
    faults: Vec<(Option<Id>, String, Remedy)>,
}

impl Inspection<'_> {
    /// Damage is a finding. Any other error is the inspection's own, and ends it.
    fn check<T>(
        &mut self,
        id: Option<Id>,
        what: &str,
        remedy: Remedy,
        outcome: Result<T>,
    ) -> Result<Option<T>> {
        match outcome {
            Err(Error { code: Code::Corrupt, message, .. }) => {
                self.faults.push((
                    id,
                    format!("{what}: {}", message.trim_start_matches("the store is damaged: ")),
                    remedy,
                ));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn each(
        &mut self,
        vault: &Vault<'_>,
        shelf: Shelf,
        mut inspect: impl FnMut(&mut Self, Id, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let scanned = vault.each_sealed(shelf, |name, sealed| {
            self.records += 1;
            inspect(self, name, sealed)
        });
        self.check(None, "some records cannot be listed", Remedy::None, scanned).map(drop)
    }

    fn inspect_store(&mut self, store: usize, vault: &Vault<'_>) -> Result<()> {
        self.each(vault, Shelf::Fields, |this, id, sealed| {
            let whole =
                vault.open(Shelf::Fields, id, sealed).and_then(|small| vault.complete(small, Parts::ALL));
            let record = this.check(Some(id), "the memory", Remedy::None, whole)?.flatten();
            this.memories
                .insert(id, record.as_ref().map(|record| (record.has_large_value, record.dimensions > 0)));
            record.inspect(|record| this.inspect_memory(record));
            Ok(())
        })?;
        for shelf in [Shelf::LargeValue, Shelf::Vectors] {
            self.each(vault, shelf, |this, id, sealed| {
                let drop = Remedy::Drop(store, shelf, id);
                match (this.memories.get(&id), shelf) {
                    (None, _) | (Some(Some((false, _))), Shelf::LargeValue) => {
                        this.faults.push((Some(id), "a part belongs to no memory".into(), drop))
                    }
                    (Some(Some((_, false))), Shelf::Vectors) => {
                        _ = this.check(Some(id), "its vectors", drop, vault.open_vectors(id, sealed))?
                    }
                    // It was opened with its memory.
                    _ => {}
                }
                Ok(())
            })?;
        }
        for (shelf, what) in [
            (Shelf::Receipts, "a receipt"),
            (Shelf::Usage, "the use counts"),
            (Shelf::Snapshot, "the index snapshot"),
            (Shelf::Preferences, "the user's settings"),
        ] {
            self.each(vault, shelf, |this, name, sealed| {
                let remedy =
                    if shelf == Shelf::Preferences { Remedy::None } else { Remedy::Drop(store, shelf, name) };
                this.check(None, what, remedy, vault.unseal(shelf, name, sealed)).map(drop)
            })?;
        }
        self.inspect_vectors(store, vault)
    }

    fn inspect_memory(&mut self, record: &Record) {
        let id = record.memory.id;
        self.links.extend(record.memory.edges().iter().map(|edge| (id, edge.to)));
        let Some((index, policy)) = self.indexed else { return };
        let agrees = |slot| {
            *index.table().row(slot) == record.row(policy) && index.has_length_of(slot, &record.terms(policy))
        };
        if !index.table().slot(id).is_some_and(agrees) {
            self.faults.push((
                Some(id),
                "the index differs from the memory's record".into(),
                Remedy::RebuildIndex,
            ));
        }
    }

    fn inspect_vectors(&mut self, store: usize, vault: &Vault<'_>) -> Result<()> {
        let Some((index, _)) = self.indexed else { return Ok(()) };
        let is_here = |row: &&Row| {
            self.core.store_of(row.tier) == store && self.memories.get(&row.id).is_some_and(Option::is_some)
        };
        for row in index.table().all().filter(is_here).collect::<Vec<_>>() {
            let Ok(stored) = vault.vectors(row.id) else { continue };
            let is_stored = stored.is_some_and(|vectors| vectors.suits(row, self.core.embedder.name()));
            if index.table().slot(row.id).is_some_and(|slot| index.has_vectors(slot)) != is_stored {
                self.faults.push((
                    Some(row.id),
                    "the index differs from the memory's vectors".into(),
                    Remedy::RebuildIndex,
                ));
            }
        }
        Ok(())
    }

    fn inspect_whole(&mut self) {
        let dangling = self.links.iter().filter(|(_, to)| !self.memories.contains_key(to));
        self.faults.extend(dangling.map(|&(from, to)| {
            (Some(from), format!("it links to {to}, which is gone"), Remedy::CutLinksTo(to))
        }));
        let strays = self
            .indexed
            .iter()
            .flat_map(|(index, _)| index.table().all())
            .filter(|row| !self.memories.contains_key(&row.id));
        self.faults.extend(
            strays.map(|row| {
                (Some(row.id), "the index has it, and its record is missing".into(), Remedy::None)
            }),
        );
    }
}

type Faults = Vec<(Option<Id>, String, Remedy)>;

fn inspect(core: &Core, id: &UserId, user: Option<&User>) -> Result<(u64, u64, Faults)> {
    core.catch_up()?;
    let pens = core.stop_following();
    let revisions: Vec<_> = core.stores.iter().map(|store| store.head().revision).collect();
    let loaded = user.map(|user| (user.index.read(), user.policy()));
    let indexed = loaded.as_ref().map(|(index, policy)| (&**index, &**policy));
    let mut inspection = Inspection {
        core,
        indexed,
        records: 0,
        memories: HashMap::default(),
        links: Vec::new(),
        faults: Vec::new(),
    };
    for (store, holder) in core.stores.iter().enumerate() {
        holder.vault(id).map_or(Ok(()), |vault| inspection.inspect_store(store, &vault))?;
    }
    inspection.inspect_whole();
    let Inspection { records, memories, mut faults, .. } = inspection;
    drop((loaded, pens));

    // What another daemon wrote meanwhile only looks like a fault.
    core.catch_up()?;
    let changed = core.changed_since(id, &revisions)?.ok_or_else(too_busy)?;
    let changed: HashSet<Id> = changed.into_iter().map(|(_, id)| id).collect();
    faults.retain(|(memory, _, remedy)| {
        let target = if let Remedy::CutLinksTo(target) = remedy { Some(target) } else { None };
        !memory.iter().chain(target).any(|id| changed.contains(id))
    });
    Ok((records, memories.len() as u64, faults))
}

impl Engine {
    pub async fn verify(&self, verify: Verify) -> Result<Verified> {
        let mut report = Verified::default();
        for id in self.core.all_users() {
            let user = match self.user(&id).await {
                Err(error) if error.code != Code::Corrupt => return Err(error),
                loaded => loaded,
            };
            // A user whose index does not load cannot be written to either.
            let alone = match &user {
                Ok(user) => Some(user.writing.write().await),
                Err(_) => None,
            };
            let (core, name, loaded) = (Arc::clone(&self.core), id.clone(), user.clone().ok());
            let (records, memories, mut faults) =
                blocking(move || inspect(&core, &name, loaded.as_deref())).await?;
            if let (Err(error), true) = (&user, faults.is_empty()) {
                faults.push((None, error.message.clone(), Remedy::None));
            }
            let to_repair = user.as_ref().ok().filter(|_| verify.repair == Some(true));
            if let Some(user) = to_repair {
                self.repair(user, &faults).await?;
            }
            drop(alone);
            if let Some(user) = to_repair.filter(|_| !faults.is_empty()) {
                self.save_snapshot(user).await?;
                self.refresh_agendas(user).await?;
            }

            (report.records, report.memories) = (report.records + records, report.memories + memories);
            for (memory, problem, remedy) in faults {
                let repaired = to_repair.is_some() && remedy != Remedy::None;
                *if repaired { &mut report.repaired } else { &mut report.damaged } += 1;
                let has_room = report.damage.len() < limits::REPORT_ITEMS;
                report.damage.extend(has_room.then(|| Damage {
                    user: id.clone(),
                    id: memory,
                    problem,
                    repaired,
                }));
            }
        }
        Ok(report)
    }

    /// The caller holds the user's writes still.
    async fn repair(&self, user: &Arc<User>, faults: &Faults) -> Result<()> {
        let remedies: Vec<Remedy> = faults.iter().map(|(.., remedy)| *remedy).collect();
        for position in 0..self.core.stores.len() {
            let remedies = remedies.clone();
            let mend = move |transaction: &mut Transaction<'_>| {
                let gone = remedies
                    .iter()
                    .filter_map(|remedy| if let Remedy::CutLinksTo(id) = remedy { Some(*id) } else { None });
                gone.collect::<HashSet<_>>()
                    .into_iter()
                    .try_for_each(|id| transaction.cut_links_to(id, false))?;
                for remedy in remedies {
                    if let Remedy::Drop(store, shelf, name) = remedy
                        && store == position
                    {
                        transaction.set_record(shelf, name, None);
                    }
                }
                Ok(())
            };
            self.transact_alone(position, user, mend).await?;
        }
        let touches_index =
            |remedy: &Remedy| matches!(remedy, Remedy::RebuildIndex | Remedy::Drop(_, Shelf::Vectors, _));
        if remedies.iter().any(touches_index) {
            self.read(user, |reader| {
                let _pens = reader.core.stop_following();
                reader.rebuild(reader.user.policy())
            })
            .await?;
        }
        Ok(())
    }
}
