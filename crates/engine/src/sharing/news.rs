//! Takes in other daemons' commits.
//!
//! The change log names the keys, and the records are read as they are now, which may be later. So it goes
//! round until the log has no more to tell, and only then changes RAM: no reader sees half a batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use memoryd_index::{Index, Vectors};
use memoryd_protocol::{Code, Error, Id, Result};
use memoryd_seal::{MasterKeys, Prefix};
use memoryd_store::{Bytes, Change, Head};
use parking_lot::MutexGuard;

use super::SHORT_TURN;
use crate::KeyHome;
use crate::agenda::Agenda;
use crate::commit::draft::{Edit, apply_edits};
use crate::commit::{Committer, Pen};
use crate::failure::{corrupt, from_store, too_busy};
use crate::ledger::{KEYRING_KEY, LEDGER_KEY, Ledger};
use crate::policy::Policy;
use crate::record::Record;
use crate::register::{self, Register};
use crate::store::open_agenda;
use crate::transaction::Removal;
use crate::users::User;
use crate::vault::{self, AGENDAS, Parts, SCAN_PAGE, Shelf, numbered};

const COMMITS_AT_ONCE: usize = 64;
/// After this many rounds it has the others wait, and after so many it gives up.
const ROUNDS_BEFORE_TURN: usize = 3;
const ROUNDS: usize = 20;

/// What is to be read again of one user.
#[derive(Default)]
struct Touched {
    memories: BTreeSet<Id>,
    preferences: bool,
    usage: bool,
}

struct UserNews {
    user: Arc<User>,
    touched: Touched,
    policy: Option<Arc<Policy>>,
    /// If the policy gives it another shape.
    index: Option<Index>,
    edits: BTreeMap<Id, Edit>,
    usage: Option<Vec<u8>>,
    has_snapshot: bool,
}

#[derive(Default)]
struct News<'a> {
    head: Head,
    /// Of the store's own records and the agendas, the keys that are to be read again.
    touched: BTreeSet<Bytes>,
    ledger: Option<Ledger>,
    register: Option<Register>,
    agendas: HashMap<Prefix, Option<Agenda>>,
    users: HashMap<Prefix, UserNews>,
    /// Revisions may have been used twice, if the server has lost commits.
    is_afresh: bool,
    /// An index spans the stores, so while one is built the others stand still.
    other_pens: Vec<MutexGuard<'a, Pen>>,
}

impl<'a> Committer<'a> {
    pub fn catch_up(&mut self) -> Result<()> {
        self.take_in(News { head: self.store().head(), ..News::default() })
    }

    /// From now on the user's index is kept up. It has all commits up to `since`.
    pub fn follow(&mut self, user: &Arc<User>, since: Head) -> Result<()> {
        let prefix = self.store().keyring().prefix(user.id.as_str());
        self.pen.followed.retain(|_, user| user.strong_count() > 0);
        self.pen.followed.insert(prefix, Arc::downgrade(user));
        self.take_in(News { head: since, ..News::default() })
    }

    fn take_in(&mut self, mut news: News<'a>) -> Result<()> {
        let mut failure = None;
        for round in 0..ROUNDS {
            if round == ROUNDS_BEFORE_TURN && !self.has_turn {
                self.take_turn(SHORT_TURN)?;
            }
            let before = news.head;
            self.read_log(&mut news, round == 0)?;
            if news.head == before && (round > 0 || !news.is_afresh) {
                return failure.map_or(Ok(()), Err).map(|()| self.apply_news(news));
            }
            failure = match self.read_records(&mut news) {
                // A record may be under a key that came after the keyring was read.
                Err(error) if error.code == Code::Corrupt => Some(error),
                read => read.map(|()| None)?,
            };
        }
        Err(too_busy())
    }

    /// Notes what the later commits touch. The first time, it checks that the last one known is still there.
    fn read_log(&self, news: &mut News<'a>, mut must_check: bool) -> Result<()> {
        let backend = &self.store().backend;
        loop {
            let (known, overlap) = (news.head, u64::from(std::mem::take(&mut must_check)));
            let mut commits =
                backend.changes(known.revision - overlap, COMMITS_AT_ONCE).map_err(from_store)?;
            let is_last = commits.as_ref().is_some_and(|commits| commits.len() < COMMITS_AT_ONCE);
            match commits.as_deref_mut() {
                Some([first, later @ ..]) if overlap == 1 && first.head == known => self.note(later, news),
                Some(later) if overlap == 0 => self.note(later, news),
                None if overlap == 1 && backend.head().map_err(from_store)? == known => return Ok(()),
                // Trimmed up to just that commit, as a compaction leaves it.
                None if overlap == 1 => continue,
                _ => return self.note_everything(news),
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn news_of<'n>(&self, prefix: &Prefix, news: &'n mut News<'a>) -> Option<&'n mut UserNews> {
        let user = self.pen.followed.get(prefix)?.upgrade()?;
        Some(news.users.entry(*prefix).or_insert_with(|| UserNews {
            user,
            touched: Touched::default(),
            policy: None,
            index: None,
            edits: BTreeMap::new(),
            usage: None,
            has_snapshot: false,
        }))
    }

    fn note(&self, commits: &mut [Change], news: &mut News<'a>) {
        news.head = commits.last().map_or(news.head, |last| last.head);
        for key in commits.iter_mut().flat_map(|commit| commit.keys.drain(..)) {
            let Some((prefix, shelf, name)) = vault::parse_key(&key) else {
                news.touched.insert(key);
                continue;
            };
            let Some(user) = self.news_of(prefix, news) else { continue };
            match shelf {
                Shelf::Fields | Shelf::LargeValue | Shelf::Vectors => _ = user.touched.memories.insert(name),
                Shelf::Preferences => user.touched.preferences = true,
                Shelf::Usage => user.touched.usage = true,
                Shelf::Snapshot => user.has_snapshot |= name == numbered(0),
                Shelf::Receipts => {}
            }
        }
    }

    /// For when the log no longer tells what has changed.
    fn note_everything(&self, news: &mut News<'a>) -> Result<()> {
        let (store, keyring) = (self.store(), self.store().keyring());
        (news.head, news.is_afresh) = (store.backend.head().map_err(from_store)?, true);
        if news.head == Head::default() {
            return Err(gone());
        }
        tracing::warn!(
            "the change log does not reach back to this daemon's last commit, so the indexes are rebuilt"
        );
        news.touched.extend([KEYRING_KEY, LEDGER_KEY, register::KEY].map(Bytes::from));
        let known = store.users_with(|_| true);
        news.touched.extend(known.iter().map(|user| vault::agenda_key(&keyring.prefix(user.as_str()))));
        vault::scan(&*store.backend, AGENDAS, |key, _| {
            news.touched.insert(key.clone());
            Ok(())
        })?;
        for prefix in self.pen.followed.keys() {
            let Some(UserNews { user, touched, edits, .. }) = self.news_of(prefix, news) else { continue };
            touched.preferences = self.position == self.core.store_of_preferences();
            let index = user.index.read();
            let here = index.table().all().filter(|row| store.tiers.contains(&row.tier));
            touched.memories.extend(here.map(|row| row.id).chain(edits.keys().copied()));
            drop(index);
            vault::scan(&*store.backend, &Shelf::Fields.of(prefix), |key, _| {
                touched.memories.extend(vault::parse_key(key).map(|(.., id)| id));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// A key is never destroyed while a record needs it, so the keyring may be ahead of the indexes.
    fn read_keyring(&self) -> Result<()> {
        let (core, store) = (self.core, self.store());
        let wrapped = store.backend.keyring().map_err(from_store)?.ok_or_else(gone)?;
        let mut keys = core.keys.read().clone();
        if let (Err(_), KeyHome::File(path)) = (keys.unwrap(&wrapped), &core.key_home)
            && let Ok(on_file) = MasterKeys::read(path)
        {
            keys = on_file.before(&keys);
            *core.keys.write() = keys.clone();
        }
        let (keyring, master) = keys.unwrap(&wrapped).map_err(|error| {
            Error::unavailable(format!(
                "the store's key was rotated elsewhere ({error}); give this daemon the new key"
            ))
        })?;
        if keyring.prefix("") != store.keyring().prefix("") {
            return Err(gone());
        }
        (*store.master.lock(), *store.keyring.write()) = (master.clone(), Arc::new(keyring));
        Ok(())
    }

    /// What fails to be read stays noted.
    fn read_records(&self, news: &mut News<'a>) -> Result<()> {
        if news.touched.remove(&Bytes::from(KEYRING_KEY)) {
            self.read_keyring()?;
        }
        let (store, keyring, keys) =
            (self.store(), self.store().keyring(), Vec::from_iter(news.touched.clone()));
        for keys in keys.chunks(SCAN_PAGE) {
            for (key, sealed) in keys.iter().zip(store.backend.get_many(keys).map_err(from_store)?) {
                if key == LEDGER_KEY {
                    let sealed = sealed.ok_or_else(|| corrupt("its ledger is missing"))?;
                    news.ledger = Some(vault::open(keyring.store(), key, &sealed)?);
                } else if key == register::KEY {
                    let register = sealed.map(|sealed| vault::open(keyring.store(), key, &sealed));
                    news.register = Some(register.transpose()?.unwrap_or_default());
                } else if let Some(prefix) = key.strip_prefix(AGENDAS).and_then(|rest| rest.try_into().ok()) {
                    let agenda = sealed.map(|sealed| open_agenda(&keyring, key, &sealed));
                    news.agendas.insert(prefix, agenda.transpose()?);
                }
            }
        }
        news.touched.clear();
        for user in news.users.values_mut() {
            if user.touched.preferences {
                self.read_preferences(user, &mut news.other_pens)?;
            }
            self.read_memories(user)?;
        }
        Ok(())
    }

    fn read_preferences(&self, news: &mut UserNews, other_pens: &mut Vec<MutexGuard<'a, Pen>>) -> Result<()> {
        let policy = Arc::new(self.core.read_policy(&news.user.id)?);
        if policy.shape != news.policy.clone().unwrap_or_else(|| news.user.policy()).shape {
            if other_pens.is_empty() {
                other_pens.extend(self.core.stores[self.position + 1..].iter().map(|store| store.pen.lock()));
            }
            news.index = Some(self.core.build_index(&news.user.id, &policy)?);
            (news.edits, news.touched.memories) = Default::default();
        }
        (news.policy, news.touched.preferences) = (Some(policy), false);
        Ok(())
    }

    fn read_memories(&self, news: &mut UserNews) -> Result<()> {
        let policy = news.policy.clone().unwrap_or_else(|| news.user.policy());
        let ids = Vec::from_iter(news.touched.memories.iter().copied());
        news.edits.extend(ids.iter().map(|&id| (id, Edit::Remove(id, Removal::Clear))));
        if let Some(vault) = self.store().vault(&news.user.id) {
            for ids in ids.chunks(SCAN_PAGE) {
                for (&id, [fields, vectors]) in
                    ids.iter().zip(vault.sealed_many([Shelf::Fields, Shelf::Vectors], ids)?)
                {
                    let Some(fields) = fields else { continue };
                    let small: Record = vault.open(Shelf::Fields, id, &fields)?;
                    let Some(record) = vault.complete(small, Parts::value_if(policy.indexes_values()))?
                    else {
                        continue;
                    };
                    let mut entry = record.entry(&policy);
                    let codes =
                        vectors.map(|it| self.core.codes_for(&entry.row, vault.open_vectors(id, &it)));
                    entry.vectors = codes.transpose()?.flatten().map_or(Vectors::None, Vectors::New);
                    news.edits.insert(id, Edit::Put(entry.into()));
                }
            }
            if news.touched.usage {
                news.usage = vault.plain(Shelf::Usage, numbered(0)).ok().flatten();
            }
        }
        news.touched = Touched::default();
        Ok(())
    }

    fn apply_news(&mut self, news: News<'a>) {
        let (core, store) = (self.core, self.store());
        let _in_step = store.in_step.write();
        if news.is_afresh {
            core.cache.clear();
        }
        for UserNews { user, policy, index, mut edits, usage, has_snapshot, .. } in news.users.into_values() {
            let mut held = user.index.write();
            policy.into_iter().for_each(|policy| *user.policy.write() = policy);
            index.into_iter().for_each(|index| *held = index);
            // What a migration has taken to another store is not gone.
            let is_here =
                |id: &Id| held.table().by_id(*id).is_some_and(|row| store.tiers.contains(&row.tier));
            edits.retain(|id, edit| matches!(edit, Edit::Put(_)) || is_here(id));
            apply_edits(core, &user, held, edits.into_values().collect(), || ());
            usage.inspect(|saved| user.usage.merge(saved, user.index.read().table()));
            if has_snapshot {
                user.unsaved.store(0, Ordering::Relaxed);
            }
        }
        let keyring = store.keyring();
        for (prefix, agenda) in news.agendas {
            match agenda {
                Some(agenda) => store.set_agenda(core, agenda),
                None => store.agendas.lock().retain(|user, _| keyring.prefix(user.as_str()) != prefix),
            }
        }
        if let Some(register) = news.register.filter(|_| self.position == core.store_of_preferences()) {
            core.register.send_replace(Arc::new(register));
        }
        if let Some(ledger) = news.ledger {
            let mut last_id = core.last_id.lock();
            (*last_id, self.pen.ledger) = (ledger.last_id.max(*last_id), ledger);
        }
        if news.head != store.head() || news.is_afresh {
            self.advance(news.head);
        }
    }
}

fn gone() -> Error {
    Error::unavailable("the server no longer has the store that this daemon opened; restart the daemon")
}
