//! Takes a backup while writes go on. It scans the records, and then adds what the change log shows was
//! written meanwhile.
//!
//! The last changes are read while commits are paused, so the backup shows the store as it was at the end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use memoryd_backup::{Kind, Origin, Writer};
use memoryd_db::Db;
use memoryd_protocol::{
    BackupPart, BeginBackup, Binary, Damage, Error, Extent, Id, Millis, Result, Tier, UserId, limits,
};
use memoryd_records::{
    LONG_LEASE, LogHold, Loss, Packer, Parts, Policy, Preferences, Record, RecordKind, UserRecords, codec,
    from_store, known_losses, lifetime, parse_key, recovering, store_identity,
};
use memoryd_seal::{MasterKey, Prefix};

use super::archive;
use super::archive::{BackedUp, ReadBack, SeenLinks};

const PART_BYTES: usize = 4 << 20;
/// Commits are paused once at most this many changes are left, and for at most `LAST_BYTES` of them.
const LAST_CHANGES: usize = 1000;
const LAST_BYTES: usize = 64 << 20;
/// Once the changes taken exceed the memories by this many, commits are paused however many are left.
const CHANGES_BEFORE_PAUSE: usize = 10_000;
/// Once they exceed the memories by this many, the backup fails.
const MOST_CHANGES: usize = 10_000_000;

pub struct BackupJob {
    db: Db,
    packer: Packer,
    extent: Extent,
    /// The start time, if the backup covers everything.
    pub whole_at: Option<Millis>,
    /// An archive takes only memories that are older than this.
    before: Option<Millis>,
    seen_links: SeenLinks,
    /// The selected users, each with the memories taken so far. The other fields refer to users by position.
    users: Vec<(UserId, HashMap<Id, BackedUp>)>,
    positions: HashMap<UserId, usize>,
    /// Maps a user's key prefix in any store to their position, or to `None` if they are not selected.
    by_prefix: HashMap<Prefix, Option<usize>>,
    /// For each store, how far its log has been followed.
    holds: Vec<Arc<LogHold>>,
    /// The users and stores that are left to scan, with the next one last. `after` is the progress within it.
    to_scan: Vec<(usize, usize)>,
    after: Option<Id>,
    /// The memories written since they were last read, by user and store. `None` stands for the preferences.
    changed: BTreeSet<(usize, usize, Option<Id>)>,
    changes_taken: usize,
    has_ended: bool,
}

impl BackupJob {
    pub fn begin(db: Db, master: &MasterKey, BeginBackup { older_than_ms, extent }: BeginBackup) -> Self {
        let holds: Vec<_> = db.stores().iter().map(|store| store.hold_log()).collect();
        let now = db.clock().now();
        let revision = holds[db.stores().home_position()].lock().0;
        let origin = Origin { store: store_identity(&db.stores().home().keyring()), revision, taken_at: now };
        let kind = if older_than_ms.is_some() { Kind::Archive } else { Kind::Backup };
        let mut job = Self {
            packer: Packer::new(Writer::new(kind, master, origin)),
            whole_at: (extent == Extent::default()).then_some(now),
            extent,
            before: older_than_ms.map(|ms| now.saturating_sub_unsigned(ms)),
            seen_links: SeenLinks::default(),
            users: Vec::new(),
            positions: HashMap::default(),
            by_prefix: HashMap::default(),
            holds,
            to_scan: Vec::new(),
            after: None,
            changed: BTreeSet::new(),
            changes_taken: 0,
            has_ended: false,
            db,
        };
        job.refresh_users();
        // The home store is scanned first, because the preferences decide how a restore keeps the memories.
        let mut stores: Vec<_> = (0..job.db.stores().len()).collect();
        stores.sort_by_key(|&store| store == job.db.stores().home_position());
        let users = (0..job.users.len()).rev();
        job.to_scan = users.flat_map(|user| stores.iter().map(move |&store| (user, store))).collect();
        job
    }

    fn refresh_users(&mut self) {
        for user in self.db.stores().all_users() {
            let position = self.extent.has_user(&user).then(|| {
                *self.positions.entry(user.clone()).or_insert_with(|| {
                    self.users.push((user.clone(), HashMap::default()));
                    self.users.len() - 1
                })
            });
            let prefixes = self.db.stores().iter().map(|store| store.keyring().prefix(user.as_str()));
            self.by_prefix.extend(prefixes.map(|prefix| (prefix, position)));
        }
    }

    fn follow_logs(&mut self) -> Result<()> {
        let db = self.db.clone();
        for (number, store) in db.stores().iter().enumerate() {
            let mut revision = self.holds[number].lock().0;
            let head = store.head().revision;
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
                for (prefix, kind, id) in
                    commits.iter().flat_map(|it| &it.keys).filter_map(|it| parse_key(it))
                {
                    if !self.by_prefix.contains_key(prefix) && !std::mem::replace(&mut knows_users, true) {
                        self.refresh_users();
                    }
                    if let (Some(&Some(user)), RecordKind::Fields | RecordKind::Preferences) =
                        (self.by_prefix.get(prefix), kind)
                    {
                        self.changed.insert((user, number, (kind == RecordKind::Fields).then_some(id)));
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
        let pending_work = self.db.stores().of(Tier::Discovery).pending_work(user);
        let detected_up_to =
            pending_work.filter(|_| self.extent.has_tier(Tier::Discovery)).and_then(|it| it.detected_up_to);
        self.packer.add_preferences(user, preferences, detected_up_to)
    }

    /// Adds the memory's current version, or records its deletion if the backup has an earlier one.
    fn take(
        &mut self,
        user: usize,
        id: Id,
        found: Option<(&UserRecords<'_>, Record)>,
        policy: &Policy,
    ) -> Result<()> {
        let now = self.db.clock().now();
        if self.before.is_some() {
            self.seen_links.note(user, id, found.as_ref().map(|(_, small)| &small.memory));
        }
        let (user, taken) = &mut self.users[user];
        let is_wanted = |Record { memory, written_at, .. }: &Record| {
            self.extent.has_tier(memory.tier)
                && lifetime::deadline(memory, *written_at, policy)
                    .is_none_or(|(hidden_at, _)| hidden_at > now)
                && self.before.is_none_or(|before| archive::is_old(memory, before))
        };
        if let Some((user_records, small)) = found.filter(|(_, small)| is_wanted(small)) {
            if taken.get(&id).is_some_and(|taken| taken.revision == small.stamp) {
                return Ok(());
            }
            let whole = user_records.unless_damaged(
                RecordKind::Fields,
                id,
                user_records.complete(small, Parts::ALL),
            )?;
            if let Some(record) = whole.flatten().filter(is_wanted) {
                let Record { stamp, written_at, .. } = record;
                taken.insert(
                    id,
                    BackedUp {
                        tier: record.memory.tier,
                        version: record.memory.version,
                        written_at,
                        revision: stamp,
                    },
                );
                // Damaged vectors are skipped, because a restore makes them again.
                let vectors = (record.dimensions == 0).then(|| user_records.vectors(id).ok()?).flatten();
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
        let db = self.db.clone();
        let name = self.users[user].0.clone();
        let policy = db.read_policy(&name)?;
        let user_records = db.stores()[store].user_records(&name);
        if self.after.is_none() && store == db.stores().home_position() {
            self.take_preferences(user, &policy.preferences)?;
        }
        while let page @ [_, ..] = &user_records.page(RecordKind::Fields, self.after, codec::SCAN_PAGE)?[..] {
            for (id, sealed) in page {
                self.take(
                    user,
                    *id,
                    Some(&user_records).zip(user_records.readable(*id, sealed, Parts::default())?),
                    &policy,
                )?;
                self.after = Some(*id);
                if self.packer.writer.waiting() >= PART_BYTES {
                    return Ok(());
                }
            }
        }
        if self.before.is_none() && db.stores()[store].tiers.iter().any(|&tier| self.extent.has_tier(tier)) {
            let mut after = None;
            while let page @ [.., (last, _)] =
                &user_records.page(RecordKind::Tombstone, after, codec::SCAN_PAGE)?[..]
            {
                user_records
                    .open_tombstones(page)
                    .into_iter()
                    .for_each(|it| self.packer.add_tombstone(&name, it));
                after = Some(*last);
            }
        }
        self.to_scan.pop();
        self.after = None;
        Ok(())
    }

    /// Stops early once `most_bytes` are waiting.
    fn take_changes(&mut self, most_bytes: usize) -> Result<()> {
        let db = self.db.clone();
        let mut policy = None::<(usize, Policy)>;
        self.packer.is_late = true;
        while self.packer.writer.waiting() < most_bytes
            && let Some((user, store, id)) = self.changed.pop_first()
        {
            let name = self.users[user].0.clone();
            let (_, policy) = match &mut policy {
                Some(known) if known.0 == user => known,
                other => other.insert((user, db.read_policy(&name)?)),
            };
            self.changes_taken += 1;
            let Some(id) = id else {
                self.take_preferences(user, &policy.preferences)?;
                continue;
            };
            let user_records = db.stores()[store].user_records(&name);
            let small = user_records.readable_record(id, Parts::default())?;
            self.take(user, id, Some(&user_records).zip(small), policy)?;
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
        if self.changed.len() > LAST_CHANGES && excess < CHANGES_BEFORE_PAUSE {
            return self.take_changes(PART_BYTES);
        }
        let db = self.db.clone();
        let pause = db.pause_commits(LONG_LEASE)?;
        if !pause.is_consistent() {
            return Err(recovering());
        }
        self.follow_logs()?;
        self.take_changes(LAST_BYTES)?;
        if self.changed.is_empty() && !pause.has_moved()? {
            self.seen_links.pack(&self.users, &mut self.packer);
            self.packer.end();
            self.holds.clear();
            self.has_ended = true;
        }
        Ok(())
    }

    /// The scan has tried every record, so the damage that is known by now is all that the backup lacks.
    fn left_out(&self) -> Vec<Damage> {
        let is_covered = |(user, loss): &(Option<UserId>, Loss)| {
            *loss != Loss::AccessTable && user.as_ref().is_none_or(|user| self.extent.has_user(user))
        };
        known_losses(self.db.stores())
            .into_iter()
            .filter(is_covered)
            .map(|(user, loss)| loss.to_damage(user))
            .collect()
    }

    pub fn next_part(&mut self) -> Result<BackupPart> {
        while !self.has_ended && self.packer.writer.waiting() < PART_BYTES {
            self.step()?;
        }
        let bytes = Binary(self.packer.writer.take(PART_BYTES));
        let end = self.has_ended && self.packer.writer.waiting() == 0;
        let left_out = end.then(|| self.left_out()).filter(|damage| !damage.is_empty());
        Ok(BackupPart {
            bytes,
            end,
            damaged: left_out.as_ref().map(|damage| damage.len() as u64),
            damage: left_out.map(|damage| damage.into_iter().take(limits::REPORT_ITEMS).collect()),
            memories: self.memories() as u64,
            users: self.users.iter().filter(|(_, taken)| !taken.is_empty()).count() as u64,
        })
    }

    /// For an archive that has been read to its end, returns the step that checks it and deletes its
    /// memories.
    pub fn read_back(&mut self) -> Option<ReadBack> {
        let keys = self.db.master_keys().keys();
        let fingerprint = self.packer.writer.fingerprint();
        self.before.map(|_| ReadBack::new(keys, fingerprint, std::mem::take(&mut self.users)))
    }
}
