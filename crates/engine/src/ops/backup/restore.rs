//! A restore reads the backup twice: first to check all of it, and then to store it, chunk by chunk.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memoryd_backup::{Chunk, Kind};
use memoryd_db::{Db, User, blocking};
use memoryd_protocol::{
    BeginRestore, Code, Decode, Edge, Error, Id, Packed, Project, Restored, Result, Tier, UserId,
    add_projects, limits,
};
use memoryd_records::{Policy, Preferences, store_identity};
use memoryd_seal::MasterKeys;

use super::admit::{Admitted, RestoreRules, admit_saved, restore_links};
use super::chunk_reader::ChunkReader;
use crate::ops::write::configure::edit_preferences;
use crate::ops::write::forget::{finish_forgetting, unfinished_forgetting};

const STEP_LINKS: usize = 1000;

pub struct Restore {
    keys: MasterKeys,
    options: BeginRestore,
    chunks: ChunkReader,
    is_checked: bool,
    /// The number of the current chunk.
    number: u64,
    users_seen: HashSet<UserId>,
    /// For each memory written during the backup, the chunk with its last state. `None` stands for the
    /// preferences.
    latest_chunks: HashMap<(UserId, Option<Id>), u64>,
    /// The links whose targets may come later. They are added at the end, so that no link ever dangles.
    links: HashMap<UserId, Vec<(Id, Edge)>>,
    report: Restored,
}

impl Restore {
    pub fn new(keys: MasterKeys, options: BeginRestore) -> Self {
        Self {
            chunks: ChunkReader::new(keys.clone(), None),
            keys,
            options,
            is_checked: false,
            number: 0,
            users_seen: HashSet::default(),
            latest_chunks: HashMap::default(),
            links: HashMap::default(),
            report: Restored::default(),
        }
    }

    /// Returns the report at the end of the second pass.
    pub async fn write(&mut self, db: &Db, mut bytes: Vec<u8>, is_end: bool) -> Result<Option<Restored>> {
        while let Some(mut chunk) = self.chunks.next(&mut bytes).await? {
            self.number += 1;
            match chunk.user.take().filter(|user| self.options.extent.has_user(user)) {
                Some(user) if self.is_checked => self.apply(db, user, chunk).await?,
                Some(user) => self.check(db, user, chunk).await?,
                None => {}
            }
        }
        if !is_end {
            return Ok(None);
        }
        self.chunks.finish()?;
        let (_, origin, fingerprint) = self.chunks.identity()?;
        if self.is_checked {
            self.make_links(db).await?;
            return Ok(Some(Restored { taken_at: origin.taken_at, ..std::mem::take(&mut self.report) }));
        }
        if let Some(absent) =
            self.options.extent.users.iter().flatten().find(|it| !self.users_seen.contains(it))
        {
            let name = Error::excerpt(absent.as_str());
            return Err(Error::new(Code::NotFound, format!("the backup has nothing of user {name:?}")));
        }
        self.chunks = ChunkReader::new(self.keys.clone(), Some(fingerprint));
        self.is_checked = true;
        self.number = 0;
        Ok(None)
    }

    async fn check(&mut self, db: &Db, user: UserId, chunk: Chunk) -> Result<()> {
        if chunk.late == Some(true) {
            let ids = chunk.memories.iter().flatten().map(|saved| saved.memory.0.id);
            let ids = ids.chain(chunk.deleted.into_iter().flatten()).map(Some);
            let named = ids.chain(chunk.preferences.as_ref().map(|_| None));
            self.latest_chunks.extend(named.map(|id| ((user.clone(), id), self.number)));
        }
        self.users_seen.insert(user);
        let Some(preferences) = chunk.preferences else { return Ok(()) };
        let retention = db.settings().config().values.retention;
        blocking(move || Policy::new(Preferences::decode(preferences.raw())?, retention).map(drop)).await
    }

    /// Returns whether the user was forgotten, unless this store began the backup after that.
    fn is_forgotten(&self, db: &Db, user: &UserId) -> Result<bool> {
        let (_, origin, _) = self.chunks.identity()?;
        let keyring = db.stores().home().keyring();
        let is_later = |revision| origin.store == store_identity(&keyring) && origin.revision >= revision;
        let forgotten_at = keyring.forgotten_at(user.as_str());
        Ok(self.options.revive != Some(true) && forgotten_at.is_some_and(|revision| !is_later(revision)))
    }

    async fn apply(&mut self, db: &Db, id: UserId, chunk: Chunk) -> Result<()> {
        // An unfinished `forget` would delete what is restored now.
        if unfinished_forgetting(db, &id).is_some() {
            finish_forgetting(db, &id).await?;
        }
        if self.is_forgotten(db, &id)? {
            let forgotten = &mut self.report.forgotten_users;
            let is_unlisted = forgotten.len() < limits::REPORT_ITEMS && !forgotten.contains(&id);
            forgotten.extend(is_unlisted.then_some(id));
            return Ok(());
        }
        let rules = RestoreRules {
            overwrites: self.options.overwrite == Some(true),
            is_dry: self.options.dry_run == Some(true),
            restarts_retention: self.chunks.identity()?.0 == Kind::Archive,
        };
        if let Some(links) = chunk.links.filter(|_| !rules.is_dry) {
            self.links.entry(id.clone()).or_default().extend(links.into_iter().map(|it| (it.from, it.edge)));
        }
        let is_latest =
            |of| self.latest_chunks.get(&(id.clone(), of)).is_none_or(|&last| last == self.number);
        let mut memories = chunk.memories.unwrap_or_default();
        memories
            .retain(|it| self.options.extent.has_tier(it.memory.0.tier) && is_latest(Some(it.memory.0.id)));
        let user = db.user(&id).await?;
        let preferences = chunk.preferences.filter(|_| is_latest(None));
        if let Some(saved) = preferences.filter(|_| !rules.is_dry) {
            let saved = Preferences::decode(saved.raw())?;
            // Projects are recorded by use and not by choice, so they do not count as the user's own settings.
            let chosen = Preferences { projects: None, ..user.policy().preferences.clone() };
            if saved.projects.is_some() {
                restore_projects(db, &id, saved.projects().to_vec()).await?;
            }
            if rules.overwrites || chosen == Preferences::default() {
                let detected_up_to =
                    chunk.detected_up_to.filter(|_| self.options.extent.has_tier(Tier::Discovery));
                adopt_preferences(db, &user, saved, detected_up_to).await?;
            }
        }

        for store in 0..db.stores().len() {
            let is_here =
                |saved: &mut memoryd_backup::Saved| db.stores().position_of(saved.memory.0.tier) == store;
            let here: Vec<_> = memories.extract_if(.., is_here).collect();
            let Admitted { counts, links, embedded } =
                db.write(store, &user, move |txn| admit_saved(txn, here, rules)).await?;
            // A tombstone does not name its tier, so each store gets it.
            let tombstones = chunk.tombstones.clone().filter(|_| !rules.is_dry).unwrap_or_default();
            // Vectors need a second commit, because they can be added only to a memory that the index has.
            db.write(store, &user, |txn| {
                txn.add_embeddings(embedded);
                tombstones.into_iter().for_each(|digest| txn.set_forgotten(digest, true));
                Ok(())
            })
            .await?;
            self.links.entry(id.clone()).or_default().extend(links);
            self.report.restored += counts.restored;
            self.report.unchanged += counts.unchanged;
            self.report.newer += counts.newer;
            self.report.expired += counts.expired;
            self.report.unfit += counts.unfit;
        }
        Ok(())
    }

    async fn make_links(&mut self, db: &Db) -> Result<()> {
        for (user, links) in
            std::mem::take(&mut self.links).into_iter().filter(|(_, links)| !links.is_empty())
        {
            let user = db.user(&user).await?;
            for step in links.chunks(STEP_LINKS) {
                for store in 0..db.stores().len() {
                    let step = step.to_vec();
                    db.write(store, &user, |txn| restore_links(txn, step)).await?;
                }
            }
        }
        Ok(())
    }
}

async fn restore_projects(db: &Db, user: &UserId, saved: Vec<Project>) -> Result<()> {
    let add = edit_preferences(db, user, None, move |preferences| {
        let mut projects = preferences.projects().to_vec();
        add_projects(&mut projects, saved);
        preferences.set_projects(projects);
        Packed::new(&())
    });
    add.await.map(drop)
}

async fn adopt_preferences(
    db: &Db,
    user: &Arc<User>,
    adopted: Preferences,
    detected_up_to: Option<Id>,
) -> Result<()> {
    // This comes first. Otherwise detection would examine the restored turns again, and bring back deleted
    // findings.
    if detected_up_to.is_some() {
        let note = db.write(db.stores().position_of(Tier::Discovery), user, move |txn| {
            txn.edit_pending_work(move |pending_work| {
                pending_work.detected_up_to = pending_work.detected_up_to.max(detected_up_to)
            });
            Ok(())
        });
        note.await?;
    }
    let now = db.clock().now();
    let adopt = edit_preferences(db, user.id(), None, move |preferences| {
        // As after any change to `max_age_ms`, the memories that it hides get a grace period.
        let has_ages = adopted.collections.iter().any(|collection| collection.max_age_ms.is_some());
        let ages_changed_at = if has_ages { now } else { 0 };
        *preferences = Preferences { ages_changed_at, projects: preferences.projects.take(), ..adopted };
        Packed::new(&())
    });
    adopt.await.map(drop)
}
