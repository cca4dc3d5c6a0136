//! Brings some tiers of one store in line with another. Each record is opened, and sealed under the target's keys.

use std::sync::Arc;

use memoryd_protocol::{Error, Id, Result, Tier, UserId, frame};
use memoryd_seal::Keyring;
use memoryd_store::{Batch, Bytes, Outcome};

use super::Progress;
use crate::agenda::Agenda;
use crate::failure::{corrupt, from_store, internal};
use crate::graph::Outline;
use crate::ledger::Ledger;
use crate::record::Record;
use crate::register::{self, Register};
use crate::store::Store;
use crate::vault::{self, Shelf, Vault};

/// One commit takes this many memories, or closes at this many of their bytes.
const STEP_MEMORIES: usize = 1024;
const STEP_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Write,
    /// Fails at whatever would be written.
    Compare,
}

pub struct Copy<'a> {
    /// With none, the target is to have nothing of the tiers.
    pub source: Option<&'a Store>,
    pub target: &'a Store,
    pub tiers: &'a [Tier],
    pub pass: Pass,
    pub progress: &'a mut dyn FnMut(Progress),
}

/// Calls `visit` with each page of a shelf.
fn pages(
    vault: &Vault<'_>,
    shelf: Shelf,
    mut visit: impl FnMut(Vec<(Id, Bytes)>) -> Result<()>,
) -> Result<()> {
    let mut after = None;
    loop {
        let page = vault.page(shelf, after, STEP_MEMORIES)?;
        let Some((last, _)) = page.last() else { return Ok(()) };
        after = Some(*last);
        visit(page)?;
    }
}

fn plain(vault: &Vault<'_>, shelf: Shelf, name: Id, sealed: Option<Bytes>) -> Result<Option<Vec<u8>>> {
    sealed.map(|sealed| vault.unseal(shelf, name, &sealed)).transpose()
}

impl Copy<'_> {
    fn has_user_tier(&self) -> bool {
        self.tiers.contains(&Tier::User)
    }

    pub fn run(&mut self) -> Result<()> {
        let is_concerned =
            |it: &Agenda| self.has_user_tier() || it.tiers.iter().any(|tier| self.tiers.contains(tier));
        let mut users: Vec<_> =
            self.source.into_iter().chain([self.target]).flat_map(|it| it.users_with(is_concerned)).collect();
        users.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        users.dedup();
        if self.pass == Pass::Write {
            self.add_keys(&users)?;
        }
        users.iter().try_for_each(|user| self.copy_user(user))?;

        let register = self.source.map(Register::read).transpose()?.unwrap_or_default();
        if self.has_user_tier() && register != Register::read(self.target)? {
            let sealed = vault::seal(self.target.keyring().store(), register::KEY, &register);
            self.commit(Batch {
                records: vec![(register::KEY.to_vec().into(), Some(sealed))],
                ..Batch::default()
            })?;
        }
        Ok(())
    }

    fn add_keys(&self, users: &[UserId]) -> Result<()> {
        let Some(source) = self.source else { return Ok(()) };
        let (mut keyring, seals) =
            (Keyring::clone(&self.target.keyring()), self.target.pen.lock().ledger.seals);
        for (user, vault) in users.iter().filter_map(|user| Some((user, source.vault(user)?))) {
            keyring.add_user_like(&keyring.prefix(user.as_str()), &vault.keys, seals);
        }
        keyring.inherit_forgotten(&source.keyring());
        let wrapped = keyring.wrap(&self.target.master.lock()).into_bytes();
        self.commit(Batch { keyring: Some(wrapped.into()), ..Batch::default() })?;
        *self.target.keyring.write() = Arc::new(keyring);
        Ok(())
    }

    fn commit(&self, mut batch: Batch) -> Result<()> {
        if self.pass == Pass::Compare {
            return Err(corrupt("the copy differs from its source; run this again"));
        }
        let theirs = self.source.map(|source| source.pen.lock().ledger.clone()).unwrap_or_default();
        let (mut pen, head) = (self.target.pen.lock(), self.target.head());
        let clock = if pen.ledger.clock.last_seen.is_some() { pen.ledger.clock } else { theirs.clock };
        let retention = pen.ledger.retention.or(theirs.retention);
        let ledger =
            Ledger { last_id: pen.ledger.last_id.max(theirs.last_id), clock, retention, ..pen.ledger };
        let ledger = ledger.enter(&mut batch, &self.target.keyring(), head.revision);
        batch.only_deletes = self.source.is_none();
        let problem = match self.target.backend.commit(head, &batch).map_err(from_store)? {
            Outcome::Committed => {
                (pen.ledger, *self.target.head.lock()) = (ledger, head.after(&batch));
                return Ok(());
            }
            Outcome::Conflict => "a daemon is writing to the target; stop it, and run this again",
            Outcome::Unknown => "the target did not answer; run this again, and it goes on where it stopped",
        };
        Err(Error::unavailable(problem))
    }

    /// With an agenda that has the background tasks look at everything once.
    fn commit_for(&self, user: &UserId, vault: &Vault<'_>, mut batch: Batch) -> Result<()> {
        if batch.records.is_empty() && batch.graph.put.is_empty() {
            return Ok(());
        }
        let theirs = self.source.and_then(|source| source.agenda(user)).unwrap_or_default();
        let own = self.target.agenda(user).unwrap_or_default();
        let is_held = |tier: &Tier| {
            own.tiers.contains(tier) || (self.tiers.contains(tier) && theirs.tiers.contains(tier))
        };
        let agenda = Agenda {
            user: user.clone(),
            tiers: Tier::ALL.iter().copied().filter(is_held).collect(),
            last_change: self.target.head().revision + 1,
            has_backlog: own.has_backlog || theirs.has_backlog,
            model: theirs.model.filter(|_| own.model.is_none() || own.model == theirs.model),
            has_unjudged: own.has_unjudged || theirs.has_unjudged,
            next_expiry: own.next_expiry.into_iter().chain(theirs.next_expiry).min(),
            next_due: own.next_due.into_iter().chain(theirs.next_due).min(),
            oldest_receipt: own.oldest_receipt.into_iter().chain(theirs.oldest_receipt).min(),
            last_turn: own.last_turn.max(theirs.last_turn),
            detected_up_to: own.detected_up_to.max(theirs.detected_up_to),
            next_past_retention: None,
            retention: None,
            compression: None,
        };
        batch
            .records
            .push((vault.agenda_key(), Some(vault::seal(&vault.keys, &vault.agenda_key(), &agenda))));
        self.commit(batch)?;
        self.target.agendas.lock().insert(user.clone(), agenda);
        Ok(())
    }

    fn copy_user(&mut self, user: &UserId) -> Result<()> {
        let (from, to) = (self.source.and_then(|source| source.vault(user)), self.target.vault(user));
        let (from, to) = (from.as_ref(), &to.ok_or_else(internal)?);
        if let Some(from) = from {
            pages(from, Shelf::Fields, |page| {
                let (mut step, mut bytes) = (Vec::new(), 0);
                for (id, sealed) in page {
                    let record: Record = from.open(Shelf::Fields, id, &sealed)?;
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
            // They are found by hashed names. A user who was in the target before hashes them otherwise.
            if from.keys.hash(b"") == to.keys.hash(b"") {
                pages(from, Shelf::Receipts, |page| {
                    self.copy_records(user, Some(from), to, Shelf::Receipts, page)
                })?;
            }
        }
        pages(to, Shelf::Fields, |page| self.tidy(user, from, to, page))?;
        for shelf in [Shelf::Preferences, Shelf::Usage].into_iter().filter(|_| self.has_user_tier()) {
            self.copy_records(user, from, to, shelf, vec![(vault::numbered(0), Bytes::new())])?;
        }
        if from.is_none() && self.has_user_tier() {
            pages(to, Shelf::Snapshot, |page| self.copy_records(user, None, to, Shelf::Snapshot, page))?;
        }
        Ok(())
    }

    /// Those with the names of `page`.
    fn copy_records(
        &self,
        user: &UserId,
        from: Option<&Vault<'_>>,
        to: &Vault<'_>,
        shelf: Shelf,
        page: Vec<(Id, Bytes)>,
    ) -> Result<()> {
        let (names, mut batch): (Vec<_>, _) =
            (page.into_iter().map(|(name, _)| name).collect(), Batch::default());
        let read = |vault: &Vault<'_>| -> Result<Vec<_>> {
            let found = names.iter().zip(vault.sealed_many([shelf], &names)?);
            found.map(|(&name, [sealed])| plain(vault, shelf, name, sealed)).collect()
        };
        let wanted = from.map_or_else(|| Ok(vec![None; names.len()]), read)?;
        for ((&name, wanted), found) in names.iter().zip(wanted).zip(read(to)?) {
            if wanted != found {
                batch.records.push((to.key(shelf, name), wanted.map(|plain| to.seal(shelf, name, &plain))));
            }
        }
        self.commit_for(user, to, batch)
    }

    fn copy_memories(
        &mut self,
        user: &UserId,
        from: &Vault<'_>,
        to: &Vault<'_>,
        records: Vec<Record>,
    ) -> Result<()> {
        const PARTS: [Shelf; 2] = [Shelf::LargeValue, Shelf::Vectors];
        let ids: Vec<_> = records.iter().map(|record| record.memory.id).collect();
        let (mut batch, mut steps, stamp) = (Batch::default(), Vec::new(), self.target.head().revision + 1);
        let both = from.sealed_many(PARTS, &ids)?.into_iter().zip(to.sealed_many(Shelf::OF_MEMORIES, &ids)?);
        for (record, (parts, [old, old_parts @ ..])) in records.into_iter().zip(both) {
            let (id, before) = (record.memory.id, batch.records.len());
            for ((shelf, part), old_part) in PARTS.into_iter().zip(parts).zip(old_parts) {
                let part = plain(from, shelf, id, part)?;
                if part != plain(to, shelf, id, old_part)? {
                    batch.records.push((to.key(shelf, id), part.map(|plain| to.seal(shelf, id, &plain))));
                }
            }
            // A stamp is a revision of the store that has the record.
            let old: Option<Record> = old.map(|old| to.open(Shelf::Fields, id, &old)).transpose()?;
            let (old, record) = (old.map(|old| Record { stamp, ..old }), Record { stamp, ..record });
            let is_same = old.as_ref() == Some(&record) && batch.records.len() == before;
            if !is_same {
                let sealed = to.seal(Shelf::Fields, id, &frame::to_bytes(&record));
                batch.records.push((to.key(Shelf::Fields, id), Some(sealed)));
                to.edit_graph(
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
        self.commit_for(user, to, batch).map(|()| steps.into_iter().for_each(&mut self.progress))
    }

    /// Deletes what the source lacks, and gives a graph the links whose targets came later.
    fn tidy(
        &self,
        user: &UserId,
        from: Option<&Vault<'_>>,
        to: &Vault<'_>,
        page: Vec<(Id, Bytes)>,
    ) -> Result<()> {
        let (ids, mut batch): (Vec<_>, _) = (page.iter().map(|(id, _)| *id).collect(), Batch::default());
        let theirs =
            from.map_or_else(|| Ok(vec![[None]; ids.len()]), |from| from.sealed_many([Shelf::Fields], &ids))?;
        let needs_links = self.pass == Pass::Write && from.is_some() && self.target.backend.graph().is_some();
        for ((id, sealed), [theirs]) in page.into_iter().zip(theirs) {
            let Record { memory, .. } = to.open(Shelf::Fields, id, &sealed)?;
            let theirs =
                from.zip(theirs).map(|(from, sealed)| from.open::<Record>(Shelf::Fields, id, &sealed));
            if self.tiers.contains(&memory.tier)
                && theirs.transpose()?.is_none_or(|it| it.memory.tier != memory.tier)
            {
                batch.records.extend(Shelf::OF_MEMORIES.map(|shelf| (to.key(shelf, id), None)));
                to.edit_graph(Some(Outline::from(&memory)), None, &mut batch.graph);
            } else if needs_links && !memory.edges().is_empty() {
                batch.graph.put.push(to.node(Outline::from(&memory)));
            }
        }
        self.commit_for(user, to, batch)
    }
}
