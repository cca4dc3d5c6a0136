//! Takes a backup while writes go on: a scan, and then what the change log says was written meanwhile.
//!
//! The last of those are read while commits are held off, so the whole is as of one moment: its end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use memoryd_backup::{Kind, Origin, Writer};
use memoryd_protocol::{BackupPart, BeginBackup, Binary, Error, Extent, Id, Millis, Result, Tier, UserId};
use memoryd_seal::{MasterKey, Prefix};

use super::archive::{self, ReadBack};
use super::packer::Packer;
use crate::engine::Core;
use crate::failure::{from_store, recovering};
use crate::lifetime;
use crate::policy::{Policy, Preferences};
use crate::record::Record;
use crate::sharing::LONG_TURN;
use crate::store::LogHold;
use crate::vault::{self, Parts, SCAN_PAGE, Shelf, Vault};

const PART_BYTES: usize = 4 << 20;
/// Commits are held off once this few changes are left to take, and for no more than this many bytes.
const LAST_CHANGES: usize = 1000;
const LAST_BYTES: usize = 64 << 20;
/// After taking this many more changes than it has memories, it holds commits off whatever is left.
const PATIENT_CHANGES: usize = 10_000;
/// And after this many more, it gives up.
const MOST_CHANGES: usize = 10_000_000;

/// A memory as the backup has it.
#[derive(Clone, Copy)]
pub struct Taken {
    pub tier: Tier,
    pub version: u64,
    pub written_at: Millis,
    stamp: u64,
}

pub struct Taking {
    core: Arc<Core>,
    packer: Packer,
    extent: Extent,
    /// When it was begun, if it is of everything.
    pub whole_at: Option<Millis>,
    /// For an archive, the time that its memories are older than.
    before: Option<Millis>,
    /// The users of the extent, with what has been taken of each. The other fields name them by position.
    users: Vec<(UserId, HashMap<Id, Taken>)>,
    positions: HashMap<UserId, usize>,
    /// Of each store's users; `None` for those outside the extent.
    by_prefix: HashMap<Prefix, Option<usize>>,
    /// For each store, how far its log has been followed.
    holds: Vec<Arc<LogHold>>,
    /// The users and stores that are left to scan, the next one last; and how far that has come.
    to_scan: Vec<(usize, usize)>,
    after: Option<Id>,
    /// By user and store, the memories written since they were last looked at. `None` is the preferences.
    changed: BTreeSet<(usize, usize, Option<Id>)>,
    changes_taken: usize,
    has_ended: bool,
}

impl Taking {
    pub fn begin(
        core: Arc<Core>,
        master: &MasterKey,
        BeginBackup { older_than_ms, extent }: BeginBackup,
    ) -> Self {
        let holds: Vec<_> = core.stores.iter().map(|store| store.hold_log()).collect();
        let (now, revision) = (core.clock.now(), holds[core.store_of_preferences()].lock().0);
        let origin = Origin { store: super::identity(&core.home_store().keyring()), revision, taken_at: now };
        let kind = if older_than_ms.is_some() { Kind::Archive } else { Kind::Backup };
        let mut taking = Self {
            packer: Packer::new(Writer::new(kind, master, origin)),
            whole_at: (extent == Extent::default()).then_some(now),
            extent,
            before: older_than_ms.map(|ms| now.saturating_sub_unsigned(ms)),
            users: Vec::new(),
            positions: HashMap::default(),
            by_prefix: HashMap::default(),
            holds,
            to_scan: Vec::new(),
            after: None,
            changed: BTreeSet::new(),
            changes_taken: 0,
            has_ended: false,
            core,
        };
        taking.learn_users();
        // The store of the preferences goes first, since they decide how a restore keeps the memories.
        let mut stores: Vec<_> = (0..taking.core.stores.len()).collect();
        stores.sort_by_key(|&store| store == taking.core.store_of_preferences());
        let users = (0..taking.users.len()).rev();
        taking.to_scan = users.flat_map(|user| stores.iter().map(move |&store| (user, store))).collect();
        taking
    }

    fn learn_users(&mut self) {
        for user in self.core.all_users() {
            let position = self.extent.has_user(&user).then(|| {
                *self.positions.entry(user.clone()).or_insert_with(|| {
                    self.users.push((user.clone(), HashMap::default()));
                    self.users.len() - 1
                })
            });
            let prefixes = self.core.stores.iter().map(|store| store.keyring().prefix(user.as_str()));
            self.by_prefix.extend(prefixes.map(|prefix| (prefix, position)));
        }
    }

    fn follow_logs(&mut self) -> Result<()> {
        let core = Arc::clone(&self.core);
        for (number, store) in core.stores.iter().enumerate() {
            let (mut revision, head) = (self.holds[number].lock().0, store.head.lock().revision);
            let mut knows_users = false;
            while revision < head {
                let commits = store.backend.changes(revision, 64.min(head - revision) as usize);
                let commits = commits.map_err(from_store)?.filter(|commits| !commits.is_empty());
                let commits = commits.ok_or_else(|| {
                    Error::unavailable(
                        "the change log no longer reaches back to the backup's start; take it again",
                    )
                })?;
                revision += commits.len() as u64;
                for (prefix, shelf, id) in
                    commits.iter().flat_map(|it| &it.keys).filter_map(|it| vault::parse_key(it))
                {
                    if !self.by_prefix.contains_key(prefix) && !std::mem::replace(&mut knows_users, true) {
                        self.learn_users();
                    }
                    if let (Some(&Some(user)), Shelf::Fields | Shelf::Preferences) =
                        (self.by_prefix.get(prefix), shelf)
                    {
                        self.changed.insert((user, number, (shelf == Shelf::Fields).then_some(id)));
                    }
                }
            }
            *self.holds[number].lock() = (revision, Instant::now());
        }
        Ok(())
    }

    fn take_preferences(&mut self, user: usize, preferences: &Preferences) -> Result<()> {
        let user = &self.users[user].0;
        if self.before.is_some() || (*preferences == Preferences::default() && !self.packer.is_late) {
            return Ok(());
        }
        let agenda = self.core.stores[self.core.store_of(Tier::Discovery)].agenda(user);
        let detected_up_to =
            agenda.filter(|_| self.extent.has_tier(Tier::Discovery)).and_then(|it| it.detected_up_to);
        self.packer.add_preferences(user, preferences, detected_up_to)
    }

    /// Adds the memory as it is now, or takes back what the backup has of it.
    fn take(
        &mut self,
        user: usize,
        id: Id,
        found: Option<(&Vault<'_>, Record)>,
        policy: &Policy,
    ) -> Result<()> {
        let (now, (user, taken)) = (self.core.clock.now(), &mut self.users[user]);
        let is_wanted = |Record { memory, written_at, .. }: &Record| {
            self.extent.has_tier(memory.tier)
                && lifetime::deadline(memory, *written_at, policy)
                    .is_none_or(|(hidden_at, _)| hidden_at > now)
                && self.before.is_none_or(|before| archive::is_old(memory, before))
        };
        if let Some((vault, small)) = found.filter(|(_, small)| is_wanted(small)) {
            if taken.get(&id).is_some_and(|taken| taken.stamp == small.stamp) {
                return Ok(());
            }
            if let Some(record) = vault.complete(small, Parts::ALL)?.filter(is_wanted) {
                let Record { stamp, written_at, .. } = record;
                taken.insert(
                    id,
                    Taken { tier: record.memory.tier, version: record.memory.version, written_at, stamp },
                );
                // Damaged ones are made again after a restore.
                let vectors = (record.dimensions == 0).then(|| vault.vectors(id).ok()?).flatten();
                self.packer.add_memory(user, record, vectors);
                return Ok(());
            }
        }
        if taken.remove(&id).is_some() {
            self.packer.add_deletion(user, id);
        }
        Ok(())
    }

    fn scan_some(&mut self, user: usize, store: usize) -> Result<()> {
        let (core, name) = (Arc::clone(&self.core), self.users[user].0.clone());
        let (policy, vault) = (core.read_policy(&name)?, core.stores[store].vault(&name));
        if self.after.is_none() && store == core.store_of_preferences() {
            self.take_preferences(user, &policy.preferences)?;
        }
        while let Some(vault) = &vault
            && let page @ [_, ..] = &vault.page(Shelf::Fields, self.after, SCAN_PAGE)?[..]
        {
            for (id, sealed) in page {
                self.take(user, *id, Some((vault, vault.open(Shelf::Fields, *id, sealed)?)), &policy)?;
                self.after = Some(*id);
                if self.packer.writer.waiting() >= PART_BYTES {
                    return Ok(());
                }
            }
        }
        (_, self.after) = (self.to_scan.pop(), None);
        Ok(())
    }

    /// Stops early once `most_bytes` are waiting.
    fn take_changes(&mut self, most_bytes: usize) -> Result<()> {
        let (core, mut policy) = (Arc::clone(&self.core), None::<(usize, Policy)>);
        self.packer.is_late = true;
        while self.packer.writer.waiting() < most_bytes
            && let Some((user, store, id)) = self.changed.pop_first()
        {
            let name = self.users[user].0.clone();
            let (_, policy) = match &mut policy {
                Some(known) if known.0 == user => known,
                other => other.insert((user, core.read_policy(&name)?)),
            };
            self.changes_taken += 1;
            let (Some(id), vault) = (id, core.stores[store].vault(&name)) else {
                self.take_preferences(user, &policy.preferences)?;
                continue;
            };
            let small = vault.as_ref().map_or(Ok(None), |vault| vault.record(id, Parts::default()))?;
            self.take(user, id, vault.as_ref().zip(small), policy)?;
        }
        self.packer.end_round();
        Ok(())
    }

    fn memories(&self) -> usize {
        self.users.iter().map(|(_, taken)| taken.len()).sum()
    }

    fn step(&mut self) -> Result<()> {
        self.follow_logs()?;
        if let Some(&(user, store)) = self.to_scan.last() {
            return self.scan_some(user, store);
        }
        let excess = self.changes_taken.saturating_sub(self.memories());
        if excess > MOST_CHANGES {
            return Err(Error::unavailable("memories are written faster than the backup is read"));
        }
        if self.changed.len() > LAST_CHANGES && excess < PATIENT_CHANGES {
            return self.take_changes(PART_BYTES);
        }
        let core = Arc::clone(&self.core);
        let still = core.hold_still(LONG_TURN)?;
        if !still.is_in_step() {
            return Err(recovering());
        }
        self.follow_logs()?;
        self.take_changes(LAST_BYTES)?;
        if self.changed.is_empty() && !still.has_moved()? {
            self.packer.end();
            (self.holds, self.has_ended) = (Vec::new(), true);
        }
        Ok(())
    }

    pub fn next_part(&mut self) -> Result<BackupPart> {
        while !self.has_ended && self.packer.writer.waiting() < PART_BYTES {
            self.step()?;
        }
        Ok(BackupPart {
            bytes: Binary(self.packer.writer.take(PART_BYTES)),
            end: self.has_ended && self.packer.writer.waiting() == 0,
            memories: self.memories() as u64,
            users: self.users.iter().filter(|(_, taken)| !taken.is_empty()).count() as u64,
        })
    }

    /// What is left to do of an archive, once it has been given out whole.
    pub fn read_back(&mut self) -> Option<ReadBack> {
        let (keys, fingerprint) = (self.core.keys.read().clone(), self.packer.writer.fingerprint());
        self.before.map(|_| ReadBack::new(keys, fingerprint, std::mem::take(&mut self.users)))
    }
}
