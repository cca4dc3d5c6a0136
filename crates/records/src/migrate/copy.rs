//! Makes some tiers of one store match another store. Each record is opened, and sealed under the target's
//! keys.

use std::sync::Arc;

use memoryd_protocol::{Error, Id, Result, Tier, UserId, frame};
use memoryd_seal::Keyring;
use memoryd_store::{Batch, Bytes, Outcome};
use parking_lot::Mutex;

use crate::access_table::AccessTable;
use crate::error::{corrupt, from_store};
use crate::graph;
use crate::graph::Outline;
use crate::layout::{RecordKind, numbered};
use crate::meta::StoreMeta;
use crate::pending_work::PendingWork;
use crate::record::Record;
use crate::store::Store;
use crate::user_records::UserRecords;

/// One commit takes at most this many memories, and closes once it has `STEP_BYTES` of them.
const STEP_MEMORIES: usize = 1024;
const STEP_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Write,
    /// Writes nothing, and fails if anything would have to be written.
    Compare,
}

/// What a migration has done with one memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Copied,
    /// An earlier run had already copied the memory.
    Found,
    Compared,
}

pub struct TierCopy<'a> {
    /// If this is `None`, the tiers are deleted from the target.
    pub source: Option<&'a Store>,
    pub source_meta: StoreMeta,
    pub target: &'a Store,
    pub target_meta: &'a Mutex<StoreMeta>,
    pub tiers: &'a [Tier],
    pub pass: Pass,
    pub progress: &'a mut dyn FnMut(Progress),
}

/// Calls `visit` with each page of a user's records of one kind.
fn pages(
    user_records: &UserRecords<'_>,
    kind: RecordKind,
    mut visit: impl FnMut(Vec<(Id, Bytes)>) -> Result<()>,
) -> Result<()> {
    let mut after = None;
    loop {
        let page = user_records.page(kind, after, STEP_MEMORIES)?;
        let Some((last, _)) = page.last() else { return Ok(()) };
        after = Some(*last);
        visit(page)?;
    }
}

fn plain(
    user_records: &UserRecords<'_>,
    kind: RecordKind,
    name: Id,
    sealed: Option<Bytes>,
) -> Result<Option<Vec<u8>>> {
    sealed.map(|sealed| user_records.unseal(kind, name, &sealed)).transpose()
}

impl TierCopy<'_> {
    fn has_user_tier(&self) -> bool {
        self.tiers.contains(&Tier::User)
    }

    pub fn run(&mut self) -> Result<()> {
        let is_affected =
            |it: &PendingWork| self.has_user_tier() || it.tiers.iter().any(|tier| self.tiers.contains(tier));
        let mut users: Vec<_> =
            self.source.into_iter().chain([self.target]).flat_map(|it| it.users_with(is_affected)).collect();
        users.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        users.dedup();
        if self.pass == Pass::Write {
            self.add_keys(&users)?;
        }
        users.iter().try_for_each(|user| self.copy_user(user))?;

        let access = self.source.map(AccessTable::read).transpose()?.unwrap_or_default();
        if self.has_user_tier() && access != AccessTable::read(self.target)? {
            self.commit(Batch { records: vec![access.seal(&self.target.keyring())], ..Batch::default() })?;
        }
        Ok(())
    }

    fn add_keys(&self, users: &[UserId]) -> Result<()> {
        let Some(source) = self.source else { return Ok(()) };
        let mut keyring = Keyring::clone(&self.target.keyring());
        let seals = self.target_meta.lock().seals;
        for user in users.iter().filter(|user| self.target.pending_work(user).is_none()) {
            let to = self.target.user_records(user);
            if to.is_empty()? {
                keyring.add_user_with_hashing_key(&to.prefix, &source.user_records(user).keys, seals);
            }
        }
        keyring.inherit_forgotten(&source.keyring());

        self.commit(Batch { keyring: Some(self.target.keys.wrap(&keyring)), ..Batch::default() })?;
        self.target.keys.set_keyring(Arc::new(keyring));
        Ok(())
    }

    fn commit(&self, mut batch: Batch) -> Result<()> {
        if self.pass == Pass::Compare {
            return Err(corrupt("the copy differs from its source; run this again"));
        }
        let theirs = &self.source_meta;
        let mut own = self.target_meta.lock();
        let head = self.target.head();
        let clock = if own.clock.last_seen.is_some() { own.clock } else { theirs.clock };
        let retention = own.retention.or(theirs.retention);
        let meta = StoreMeta { clock, retention, ..*own };
        let meta = meta.add_to(&mut batch, &self.target.keyring(), head.revision);
        batch.only_deletes = self.source.is_none();
        let problem = match self.target.backend.commit(head, &batch).map_err(from_store)? {
            Outcome::Committed => {
                *own = meta;
                self.target.set_head(head.after(&batch));
                return Ok(());
            }
            Outcome::Conflict => "a daemon is writing to the target; stop it, and run this again",
            Outcome::Unknown => "the target did not answer; run this again, and it goes on where it stopped",
        };
        Err(Error::unavailable(problem))
    }

    /// Commits a user's batch, with pending work that makes the background tasks check everything once.
    fn commit_for(&self, user: &UserId, user_records: &UserRecords<'_>, mut batch: Batch) -> Result<()> {
        if batch.records.is_empty() && batch.graph.put.is_empty() {
            return Ok(());
        }
        let theirs = self.source.and_then(|source| source.pending_work(user)).unwrap_or_default();
        let own = self.target.pending_work(user);
        let mut erasure = own.as_ref().map(PendingWork::erasure).unwrap_or_default();
        let own = own.unwrap_or_default();
        let keys: Vec<_> = batch.records.iter().map(|(key, _)| key.clone()).collect();
        // What this batch deletes or replaces is erased when a daemon next opens the store.
        if self.target.backend.get_many(&keys).map_err(from_store)?.iter().any(Option::is_some) {
            erasure.deleted_at = Some(0);
        }
        if self.has_user_tier() {
            erasure.forgetting = theirs.erasure().forgetting;
        }
        let is_held = |tier: &Tier| {
            own.tiers.contains(tier) || (self.tiers.contains(tier) && theirs.tiers.contains(tier))
        };
        let pending_work = PendingWork {
            user: user.clone(),
            tiers: Tier::ALL.iter().copied().filter(is_held).collect(),
            last_change: self.target.head().revision + 1,
            has_backlog: own.has_backlog || theirs.has_backlog,
            model: theirs.model.filter(|_| own.model.is_none() || own.model == theirs.model),
            has_unjudged: own.has_unjudged || theirs.has_unjudged,
            next_expiry: own.next_expiry.into_iter().chain(theirs.next_expiry).min(),
            next_due: own.next_due.into_iter().chain(theirs.next_due).min(),
            last_announced: own.last_announced.max(theirs.last_announced),
            oldest_receipt: own.oldest_receipt.into_iter().chain(theirs.oldest_receipt).min(),
            last_turn: own.last_turn.max(theirs.last_turn),
            detected_up_to: own.detected_up_to.max(theirs.detected_up_to),
            last_id: own.last_id.max(theirs.last_id),
            erasure: Some(erasure),
            next_past_retention: None,
            retention: None,
            compression: None,
        };
        batch.records.push(user_records.seal_pending_work(&pending_work));
        self.commit(batch)?;
        self.target.set_pending_work(pending_work);
        Ok(())
    }

    fn copy_user(&mut self, user: &UserId) -> Result<()> {
        let source = self.source.filter(|source| source.pending_work(user).is_some());
        let from = source.map(|source| source.user_records(user));
        let from = from.as_ref();
        let to = &self.target.user_records(user);
        if let Some(from) = from {
            pages(from, RecordKind::Fields, |page| {
                let mut step = Vec::new();
                let mut bytes = 0;
                for (id, sealed) in page {
                    let record: Record = from.open(RecordKind::Fields, id, &sealed)?;
                    if self.tiers.contains(&record.memory.tier) {
                        bytes += record.bytes;
                        step.push(record);
                    }
                    if bytes >= STEP_BYTES {
                        bytes = 0;
                        self.copy_memories(user, from, to, std::mem::take(&mut step))?;
                    }
                }
                self.copy_memories(user, from, to, step)
            })?;
            pages(from, RecordKind::Tombstone, |page| {
                let digests = from.open_tombstones(&page);
                let copied = to.with_tombstones(&digests)?;
                let copies = digests.into_iter().filter(|digest| !copied.contains(digest)).map(|digest| {
                    let (name, plain) = to.tombstone(digest);
                    (to.key(RecordKind::Tombstone, name), Some(to.seal(RecordKind::Tombstone, name, &plain)))
                });
                self.commit_for(user, to, Batch { records: copies.collect(), ..Batch::default() })
            })?;
            // Receipts have hashed names, so they are useless if the target already hashes this user's names
            // differently.
            if from.keys.hash(b"") == to.keys.hash(b"") {
                pages(from, RecordKind::Receipts, |page| {
                    self.copy_records(user, Some(from), to, RecordKind::Receipts, page)
                })?;
            }
        }
        pages(to, RecordKind::Fields, |page| self.remove_extras_and_link(user, from, to, page))?;
        for kind in [RecordKind::Preferences, RecordKind::Usage].into_iter().filter(|_| self.has_user_tier())
        {
            self.copy_records(user, from, to, kind, vec![(numbered(0), Bytes::new())])?;
        }
        if from.is_none() && self.has_user_tier() {
            for kind in [RecordKind::Snapshot, RecordKind::Tombstone] {
                pages(to, kind, |page| self.copy_records(user, None, to, kind, page))?;
            }
        }
        Ok(())
    }

    /// Copies the records that have the names in `page`.
    fn copy_records(
        &self,
        user: &UserId,
        from: Option<&UserRecords<'_>>,
        to: &UserRecords<'_>,
        kind: RecordKind,
        page: Vec<(Id, Bytes)>,
    ) -> Result<()> {
        let names: Vec<_> = page.into_iter().map(|(name, _)| name).collect();
        let mut batch = Batch::default();
        let read = |user_records: &UserRecords<'_>| -> Result<Vec<_>> {
            let found = names.iter().zip(user_records.sealed_many([kind], &names)?);
            found.map(|(&name, [sealed])| plain(user_records, kind, name, sealed)).collect()
        };
        let wanted = from.map_or_else(|| Ok(vec![None; names.len()]), read)?;
        for ((&name, wanted), found) in names.iter().zip(wanted).zip(read(to)?) {
            if wanted != found {
                batch.records.push((to.key(kind, name), wanted.map(|plain| to.seal(kind, name, &plain))));
            }
        }
        self.commit_for(user, to, batch)
    }

    fn copy_memories(
        &mut self,
        user: &UserId,
        from: &UserRecords<'_>,
        to: &UserRecords<'_>,
        records: Vec<Record>,
    ) -> Result<()> {
        const PARTS: [RecordKind; 2] = [RecordKind::LargeValue, RecordKind::Vectors];
        let ids: Vec<_> = records.iter().map(|record| record.memory.id).collect();
        let mut batch = Batch::default();
        let mut steps = Vec::new();
        let revision = self.target.head().revision + 1;
        let both =
            from.sealed_many(PARTS, &ids)?.into_iter().zip(to.sealed_many(RecordKind::OF_MEMORIES, &ids)?);
        for (record, (parts, [old, old_parts @ ..])) in records.into_iter().zip(both) {
            let id = record.memory.id;
            let before = batch.records.len();
            for ((kind, part), old_part) in PARTS.into_iter().zip(parts).zip(old_parts) {
                let part = plain(from, kind, id, part)?;
                if part != plain(to, kind, id, old_part)? {
                    batch.records.push((to.key(kind, id), part.map(|plain| to.seal(kind, id, &plain))));
                }
            }
            // `stamp` is a revision of the store that holds the record, so it is ignored in the comparison.
            let old: Option<Record> = old.map(|old| to.open(RecordKind::Fields, id, &old)).transpose()?;
            let old = old.map(|old| Record { stamp: revision, ..old });
            let record = Record { stamp: revision, ..record };
            let is_same = old.as_ref() == Some(&record) && batch.records.len() == before;
            if !is_same {
                let sealed = to.seal(RecordKind::Fields, id, &frame::to_bytes(&record));
                batch.records.push((to.key(RecordKind::Fields, id), Some(sealed)));
                graph::add_edits(
                    to,
                    old.as_ref().map(|old| (&old.memory).into()),
                    Some((&record.memory).into()),
                    &mut batch.graph,
                );
            }
            steps.push(match self.pass {
                Pass::Compare => Progress::Compared,
                Pass::Write if is_same => Progress::Found,
                Pass::Write => Progress::Copied,
            });
        }
        self.commit_for(user, to, batch)?;
        steps.into_iter().for_each(&mut self.progress);
        Ok(())
    }

    /// Deletes the memories that the source lacks, and adds the graph links whose targets were copied later.
    fn remove_extras_and_link(
        &self,
        user: &UserId,
        from: Option<&UserRecords<'_>>,
        to: &UserRecords<'_>,
        page: Vec<(Id, Bytes)>,
    ) -> Result<()> {
        let ids: Vec<_> = page.iter().map(|(id, _)| *id).collect();
        let mut batch = Batch::default();
        let theirs = from.map_or_else(
            || Ok(vec![[None]; ids.len()]),
            |from| from.sealed_many([RecordKind::Fields], &ids),
        )?;
        let needs_links = self.pass == Pass::Write && from.is_some() && self.target.backend.graph().is_some();
        for ((id, sealed), [theirs]) in page.into_iter().zip(theirs) {
            let Record { memory, .. } = to.open(RecordKind::Fields, id, &sealed)?;
            let theirs =
                from.zip(theirs).map(|(from, sealed)| from.open::<Record>(RecordKind::Fields, id, &sealed));
            if self.tiers.contains(&memory.tier)
                && theirs.transpose()?.is_none_or(|it| it.memory.tier != memory.tier)
            {
                batch.records.extend(RecordKind::OF_MEMORIES.map(|kind| (to.key(kind, id), None)));
                graph::add_edits(to, Some(Outline::from(&memory)), None, &mut batch.graph);
            } else if needs_links && !memory.edges().is_empty() {
                batch.graph.put.push(graph::node(to, Outline::from(&memory)));
            }
        }
        self.commit_for(user, to, batch)
    }
}
