//! A restore takes the backup twice: first to check all of it, and then to store it, chunk by chunk.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memoryd_backup::{Chunk, Kind};
use memoryd_protocol::{
    BeginRestore, Code, Decode, Edge, Error, Id, Packed, Restored, Result, Tier, UserId, limits,
};
use memoryd_seal::MasterKeys;

use super::admit::{Admitted, Terms};
use super::intake::Intake;
use crate::Engine;
use crate::failure::blocking;
use crate::policy::{Policy, Preferences};
use crate::users::User;

const STEP_LINKS: usize = 1000;

pub struct Restore {
    keys: MasterKeys,
    options: BeginRestore,
    intake: Intake,
    is_checked: bool,
    /// Of the chunk in hand.
    number: u64,
    users_seen: HashSet<UserId>,
    /// For what was written during the backup, the chunk that has the last word. `None` is the preferences.
    last_words: HashMap<(UserId, Option<Id>), u64>,
    /// Those whose targets may come later. They are made at the end, so that none ever dangles.
    links: HashMap<UserId, Vec<(Id, Edge)>>,
    report: Restored,
}

impl Restore {
    pub fn new(keys: MasterKeys, options: BeginRestore) -> Self {
        Self {
            intake: Intake::new(keys.clone(), None),
            keys,
            options,
            is_checked: false,
            number: 0,
            users_seen: HashSet::default(),
            last_words: HashMap::default(),
            links: HashMap::default(),
            report: Restored::default(),
        }
    }

    /// Gives the report at the end of the second pass.
    pub async fn write(
        &mut self,
        engine: &Engine,
        mut bytes: Vec<u8>,
        is_end: bool,
    ) -> Result<Option<Restored>> {
        while let Some(mut chunk) = self.intake.next(&mut bytes).await? {
            self.number += 1;
            match chunk.user.take().filter(|user| self.options.extent.has_user(user)) {
                Some(user) if self.is_checked => self.apply(engine, user, chunk).await?,
                Some(user) => self.check(engine, user, chunk).await?,
                None => {}
            }
        }
        if !is_end {
            return Ok(None);
        }
        self.intake.finish()?;
        let (_, origin, fingerprint) = self.intake.identity()?;
        if self.is_checked {
            self.make_links(engine).await?;
            return Ok(Some(Restored { taken_at: origin.taken_at, ..std::mem::take(&mut self.report) }));
        }
        if let Some(absent) =
            self.options.extent.users.iter().flatten().find(|it| !self.users_seen.contains(it))
        {
            let name = Error::excerpt(absent.as_str());
            return Err(Error::new(Code::NotFound, format!("the backup has nothing of user {name:?}")));
        }
        self.intake = Intake::new(self.keys.clone(), Some(fingerprint));
        (self.is_checked, self.number) = (true, 0);
        Ok(None)
    }

    async fn check(&mut self, engine: &Engine, user: UserId, chunk: Chunk) -> Result<()> {
        if chunk.late == Some(true) {
            let ids = chunk.memories.iter().flatten().map(|saved| saved.memory.0.id);
            let ids = ids.chain(chunk.deleted.into_iter().flatten()).map(Some);
            let named = ids.chain(chunk.preferences.as_ref().map(|_| None));
            self.last_words.extend(named.map(|id| ((user.clone(), id), self.number)));
        }
        self.users_seen.insert(user);
        let Some(preferences) = chunk.preferences else { return Ok(()) };
        let retention = engine.core.tuning().config.retention;
        blocking(move || Policy::new(Preferences::decode(preferences.raw())?, retention).map(drop)).await
    }

    /// A backup of this store that was begun after the forgetting has only what came later.
    fn is_forgotten(&self, engine: &Engine, user: &UserId) -> Result<bool> {
        let ((_, origin, _), keyring) = (self.intake.identity()?, engine.core.home_store().keyring());
        let is_later = |revision| origin.store == super::identity(&keyring) && origin.revision >= revision;
        let forgotten_at = keyring.forgotten_at(user.as_str());
        Ok(self.options.revive != Some(true) && forgotten_at.is_some_and(|revision| !is_later(revision)))
    }

    async fn apply(&mut self, engine: &Engine, id: UserId, chunk: Chunk) -> Result<()> {
        if self.is_forgotten(engine, &id)? {
            let forgotten = &mut self.report.forgotten_users;
            let is_news = forgotten.len() < limits::REPORT_ITEMS && !forgotten.contains(&id);
            forgotten.extend(is_news.then_some(id));
            return Ok(());
        }
        let terms = Terms {
            overwrites: self.options.overwrite == Some(true),
            is_dry: self.options.dry_run == Some(true),
            restarts_retention: self.intake.identity()?.0 == Kind::Archive,
        };
        let is_last_word =
            |of| self.last_words.get(&(id.clone(), of)).is_none_or(|&last| last == self.number);
        let mut memories = chunk.memories.unwrap_or_default();
        memories.retain(|it| {
            self.options.extent.has_tier(it.memory.0.tier) && is_last_word(Some(it.memory.0.id))
        });
        let (user, preferences) = (engine.user(&id).await?, chunk.preferences.filter(|_| is_last_word(None)));
        if let Some(preferences) = preferences.filter(|_| !terms.is_dry)
            && (terms.overwrites || user.policy().preferences == Preferences::default())
        {
            let detected_up_to =
                chunk.detected_up_to.filter(|_| self.options.extent.has_tier(Tier::Discovery));
            adopt_preferences(engine, &user, preferences, detected_up_to).await?;
        }

        for store in 0..engine.writers.len() {
            let is_here =
                |saved: &mut memoryd_backup::Saved| engine.core.store_of(saved.memory.0.tier) == store;
            let here: Vec<_> = memories.extract_if(.., is_here).collect();
            let Admitted { counts, links, embedded } = engine
                .transact(store, &user, move |transaction| transaction.admit_saved(here, terms))
                .await?;
            // Vectors join a memory only once the index has it.
            engine
                .transact(store, &user, |transaction| {
                    transaction.staged.embedded.extend(embedded);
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

    async fn make_links(&mut self, engine: &Engine) -> Result<()> {
        for (user, links) in
            std::mem::take(&mut self.links).into_iter().filter(|(_, links)| !links.is_empty())
        {
            let user = engine.user(&user).await?;
            for step in links.chunks(STEP_LINKS) {
                for store in 0..engine.writers.len() {
                    let step = step.to_vec();
                    engine.transact(store, &user, |transaction| transaction.restore_links(step)).await?;
                }
            }
        }
        Ok(())
    }
}

async fn adopt_preferences(
    engine: &Engine,
    user: &Arc<User>,
    saved: Packed,
    detected_up_to: Option<Id>,
) -> Result<()> {
    // First, or detection would look through the restored turns again, and bring back deleted findings.
    if detected_up_to.is_some() {
        let note = engine.transact(engine.core.store_of(Tier::Discovery), user, move |transaction| {
            transaction.note(move |agenda| agenda.detected_up_to = agenda.detected_up_to.max(detected_up_to));
            Ok(())
        });
        note.await?;
    }
    let now = engine.now();
    let adopt = engine.configure(&user.id, None, move |preferences| {
        let adopted = Preferences::decode(saved.raw())?;
        // As after any change of ages, what they hide is kept for a while.
        let has_ages = adopted.collections.iter().any(|collection| collection.max_age_ms.is_some());
        *preferences = Preferences { ages_changed_at: if has_ages { now } else { 0 }, ..adopted };
        Ok(saved)
    });
    adopt.await.map(drop)
}
