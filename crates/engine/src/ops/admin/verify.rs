//! `verify`: opens every record, and checks the indexes and links against them.

use foldhash::{HashMap, HashSet};
use memoryd_db::{Db, SaveMode, StoreEdit, Transaction, User, WriteLock};
use memoryd_index::{Index, Row};
use memoryd_protocol::{Code, Damage, Error, Id, Result, UserId, Verified, Verify, limits};
use memoryd_records::{
    AccessTable, Loss, Parts, Policy, Record, RecordKind, UserRecords, known_losses, too_busy,
};

use crate::ops::write::configure::refresh_pending_work;

/// What `repair` can do about a fault.
#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    /// The data is lost, and only a backup has it.
    None,
    /// The record is unreadable or belongs to no memory.
    Drop(usize, RecordKind, Id),
    CutLinksTo(Id),
    RebuildIndex,
}

struct Inspection<'a> {
    db: &'a Db,
    /// This is `None` if the user's index fails to load.
    indexed: Option<(&'a Index, &'a Policy)>,
    records: u64,
    /// Whether each memory has a large value and a caller's vector, or `None` if its record does not open.
    memories: HashMap<Id, Option<(bool, bool)>>,
    links: Vec<(Id, Id)>,
    faults: Vec<(Option<Id>, String, Remedy)>,
}

impl Inspection<'_> {
    /// Records damage as a fault. Any other error ends the inspection.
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
        user_records: &UserRecords<'_>,
        kind: RecordKind,
        mut inspect: impl FnMut(&mut Self, Id, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let scanned = user_records.each_sealed(kind, |name, sealed| {
            self.records += 1;
            inspect(self, name, sealed)
        });
        self.check(None, "some records cannot be listed", Remedy::None, scanned).map(drop)
    }

    fn inspect_store(&mut self, store: usize, user_records: &UserRecords<'_>) -> Result<()> {
        self.each(user_records, RecordKind::Fields, |this, id, sealed| {
            let record = user_records.readable(id, sealed, Parts::ALL)?;
            let key = user_records.key(RecordKind::Fields, id);
            let damaged = &this.db.stores()[store].damaged;
            if record.is_some() {
                damaged.remove([&key]);
            } else if damaged.contains(&key) {
                this.faults.push((Some(id), Loss::Memory(id).problem(), Remedy::None));
            }
            this.memories
                .insert(id, record.as_ref().map(|record| (record.has_large_value, record.dimensions > 0)));
            if let Some(record) = &record {
                this.inspect_memory(record);
            }
            Ok(())
        })?;
        for kind in [RecordKind::LargeValue, RecordKind::Vectors] {
            self.each(user_records, kind, |this, id, sealed| {
                let drop = Remedy::Drop(store, kind, id);
                match (this.memories.get(&id), kind) {
                    (None, _) | (Some(Some((false, _))), RecordKind::LargeValue) => {
                        this.faults.push((Some(id), "a part belongs to no memory".into(), drop))
                    }
                    (Some(Some((_, false))), RecordKind::Vectors) => {
                        _ =
                            this.check(Some(id), "its vectors", drop, user_records.open_vectors(id, sealed))?
                    }
                    // This part was already checked with its memory.
                    _ => {}
                }
                Ok(())
            })?;
        }
        for (kind, what) in [
            (RecordKind::Receipts, "a receipt"),
            (RecordKind::Tombstone, "the digest of a forgotten memory"),
            (RecordKind::Usage, "the use counts"),
            (RecordKind::Snapshot, "the index snapshot"),
            (RecordKind::Preferences, "the user's settings"),
        ] {
            self.each(user_records, kind, |this, name, sealed| {
                let remedy = Remedy::Drop(store, kind, name);
                this.check(None, what, remedy, user_records.unseal(kind, name, sealed)).map(drop)
            })?;
        }
        self.inspect_vectors(store, user_records)
    }

    fn inspect_memory(&mut self, record: &Record) {
        let id = record.memory.id;
        self.links.extend(record.memory.edges().iter().map(|edge| (id, edge.to)));
        let Some((index, policy)) = self.indexed else { return };
        let agrees = |slot| {
            index.table().row(slot) == record.row(policy) && index.has_length_of(slot, &record.terms(policy))
        };
        if !index.table().slot(id).is_some_and(agrees) {
            self.faults.push((
                Some(id),
                "the index differs from the memory's record".into(),
                Remedy::RebuildIndex,
            ));
        }
    }

    fn inspect_vectors(&mut self, store: usize, user_records: &UserRecords<'_>) -> Result<()> {
        let Some((index, _)) = self.indexed else { return Ok(()) };
        let is_here = |row: &Row| {
            self.db.stores().position_of(row.tier) == store
                && self.memories.get(&row.id).is_some_and(Option::is_some)
        };
        for row in index.table().all().filter(is_here) {
            let Ok(stored) = user_records.vectors(row.id) else { continue };
            let is_stored =
                stored.is_some_and(|vectors| vectors.is_valid_for(&row, self.db.settings().model_name()));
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

    fn inspect_across_stores(&mut self) {
        let dangling = self.links.iter().filter(|(_, to)| !self.memories.contains_key(to));
        self.faults.extend(dangling.map(|&(from, to)| {
            (Some(from), format!("it links to {to}, which is gone"), Remedy::CutLinksTo(to))
        }));
        let strays = self
            .indexed
            .iter()
            .flat_map(|(index, _)| index.table().all())
            .filter(|row| !self.memories.contains_key(&row.id));
        self.faults.extend(strays.map(|row| {
            (Some(row.id), "the memory is in the index, but its record is missing".into(), Remedy::None)
        }));
    }
}

type Faults = Vec<(Option<Id>, String, Remedy)>;

fn inspect(db: &Db, id: &UserId, user: Option<&User>) -> Result<(u64, u64, Faults)> {
    db.catch_up()?;
    let pause = db.pause_following();
    let revisions = db.stores().revisions();
    let loaded = user.map(|user| (user.index(), user.policy()));
    let indexed = loaded.as_ref().map(|(index, policy)| (&**index, &**policy));
    let mut inspection = Inspection {
        db,
        indexed,
        records: 0,
        memories: HashMap::default(),
        links: Vec::new(),
        faults: Vec::new(),
    };
    for (store, holder) in db.stores().iter().enumerate() {
        inspection.inspect_store(store, &holder.user_records(id))?;
    }
    inspection.inspect_across_stores();
    let Inspection { records, memories, mut faults, .. } = inspection;
    drop((loaded, pause));

    // A memory that another daemon wrote during the inspection can look like a fault, so it is not reported.
    db.catch_up()?;
    let changed = db.stores().changed_since(id, &revisions)?.ok_or_else(too_busy)?;
    let changed: HashSet<Id> = changed.into_iter().map(|(_, id)| id).collect();
    faults.retain(|(memory, _, remedy)| {
        let target = if let Remedy::CutLinksTo(target) = remedy { Some(target) } else { None };
        !memory.iter().chain(target).any(|id| changed.contains(id))
    });
    Ok((records, memories.len() as u64, faults))
}

pub async fn verify(db: &Db, verify: Verify) -> Result<Verified> {
    let mut report = Verified::default();
    for id in db.stores().all_users() {
        let user = match db.user(&id).await {
            Err(error) if error.code != Code::Corrupt => return Err(error),
            loaded => loaded,
        };
        // A user whose index does not load cannot be written to either.
        let write_lock = match &user {
            Ok(user) => Some(db.lock_writes(user).await),
            Err(_) => None,
        };
        let name = id.clone();
        let loaded = user.clone().ok();
        let (records, memories, mut faults) =
            db.blocking(move |db| inspect(db, &name, loaded.as_deref())).await?;
        if let (Err(error), true) = (&user, faults.is_empty()) {
            faults.push((None, error.message.clone(), Remedy::None));
        }
        let to_repair = user.as_ref().ok().filter(|_| verify.repair == Some(true));
        if let Some(lock) = write_lock.as_ref().filter(|_| to_repair.is_some()) {
            repair(db, lock, &faults).await?;
        }
        drop(write_lock);
        if let Some(user) = to_repair.filter(|_| !faults.is_empty()) {
            db.save_snapshot(&user.lock_snapshot().await, SaveMode::Whole).await?;
            refresh_pending_work(db, user).await?;
        }

        report.records += records;
        report.memories += memories;
        for (memory, problem, remedy) in faults {
            let repaired = to_repair.is_some() && remedy != Remedy::None;
            add_damage(&mut report, Damage { user: Some(id.clone()), id: memory, problem, repaired });
        }
    }
    for (_, loss) in known_losses(db.stores()) {
        let repaired = loss == Loss::AccessTable && verify.repair == Some(true);
        if repaired {
            let rewrite = db.exclusive(db.stores().home_position(), |committer| {
                let access = Some(AccessTable::clone(&committer.settings().access()));
                committer.commit_edit(StoreEdit { access, ..StoreEdit::default() })
            });
            rewrite.await?;
        }
        if matches!(loss, Loss::AccessTable | Loss::UserName) {
            add_damage(&mut report, Damage { repaired, ..loss.to_damage(None) });
        }
    }
    Ok(report)
}

fn add_damage(report: &mut Verified, damage: Damage) {
    if damage.repaired {
        report.repaired += 1;
    } else {
        report.damaged += 1;
    }
    if report.damage.len() < limits::REPORT_ITEMS {
        report.damage.push(damage);
    }
}

async fn repair(db: &Db, lock: &WriteLock<'_>, faults: &Faults) -> Result<()> {
    let remedies: Vec<Remedy> = faults.iter().map(|(.., remedy)| *remedy).collect();
    for position in 0..db.stores().len() {
        let remedies = remedies.clone();
        let apply = move |txn: &mut Transaction<'_>| {
            let gone = remedies
                .iter()
                .filter_map(|remedy| if let Remedy::CutLinksTo(id) = remedy { Some(*id) } else { None });
            gone.collect::<HashSet<_>>().into_iter().try_for_each(|id| txn.cut_links_to(id, false))?;
            for remedy in remedies {
                if let Remedy::Drop(store, kind, name) = remedy
                    && store == position
                {
                    txn.set_record(kind, name, None);
                }
            }
            Ok(())
        };
        lock.write(position, apply).await?;
    }
    let touches_index =
        |remedy: &Remedy| matches!(remedy, Remedy::RebuildIndex | Remedy::Drop(_, RecordKind::Vectors, _));
    if remedies.iter().any(touches_index) {
        lock.rebuild_index().await?;
    }
    Ok(())
}
