//! Takes a group of staged writes to the backend, and then to the indexes.

mod draft;

use std::sync::Arc;

use memoryd_protocol::{Error, Result};
use memoryd_seal::{Keyring, MasterKey};
use memoryd_store::{Batch, Bytes, Head, Outcome};

use self::draft::Draft;
use crate::agenda::Agenda;
use crate::engine::Core;
use crate::failure::{from_store, internal};
use crate::store::{LEDGER_KEY, Ledger, Store};
use crate::transaction::{Staged, Transaction};
use crate::users::User;
use crate::vault;

/// The change log keeps the commits of between this many sealed records and twice as many.
const LOG_SEALS: u64 = 50_000;

type Then = Box<dyn FnOnce(&Core, &Store) + Send>;

/// A commit of the store's own, which belongs to no user's transaction.
#[derive(Default)]
pub struct StoreEdit {
    pub keyring: Option<Keyring>,
    /// Wraps the keyring from now on.
    pub master: Option<MasterKey>,
    pub records: Vec<(Bytes, Option<Bytes>)>,
    /// What changes in RAM once it is durable.
    pub then: Option<Then>,
}

/// A sealed batch, and what changes in RAM once it is durable.
struct Commit {
    batch: Batch,
    drafts: Vec<Draft>,
    keyring: Arc<Keyring>,
    ledger: Ledger,
    master: Option<MasterKey>,
    then: Option<Then>,
}

pub struct Committer {
    core: Arc<Core>,
    store: usize,
    head: Head,
    ledger: Ledger,
    /// A commit that may or may not have happened. No other is made until that is known.
    in_doubt: Option<Commit>,
    trim_due: Option<u64>,
}

impl Committer {
    pub fn new(core: Arc<Core>, store: usize, ledger: Ledger) -> Self {
        let head = *core.stores[store].head.lock();
        Self { core, store, head, ledger, in_doubt: None, trim_due: None }
    }

    pub fn core(&self) -> &Core {
        &self.core
    }

    pub fn store(&self) -> &Store {
        &self.core.stores[self.store]
    }

    /// The revision that the next commit will have.
    pub fn stamp(&self) -> u64 {
        self.head.revision + 1
    }

    pub fn seals(&self) -> u64 {
        self.ledger.seals
    }

    pub fn transaction<'t>(&'t self, user: &'t User, staged: &'t mut Staged) -> Transaction<'t> {
        let (core, store) = (&*self.core, self.store());
        Transaction {
            core,
            store,
            index: user.index.read(),
            policy: user.policy(),
            finished: staged.changes.len(),
            staged,
            now: core.clock.now(),
            stamp: self.stamp(),
            quota: core.quota_of(&user.id),
        }
    }

    pub fn commit(&mut self, group: Vec<Staged>) -> Result<()> {
        self.seal(group)?.map_or(Ok(()), |commit| self.send(commit))
    }

    pub fn commit_edit(&mut self, StoreEdit { keyring, master, records, then }: StoreEdit) -> Result<()> {
        let must_wrap = keyring.is_some() || master.is_some();
        let keyring = keyring.map_or_else(|| self.store().keyring(), Arc::new);
        let wrap =
            || keyring.wrap(master.as_ref().unwrap_or(&self.store().master.lock())).into_bytes().into();
        // A full disk must not stand in the way of revoking a token or destroying a key.
        let batch = Batch { records, keyring: must_wrap.then(wrap), only_deletes: true, ..Batch::default() };
        self.send(Commit { master, then, ..self.with_ledger(batch, keyring) })
    }

    fn send(&mut self, commit: Commit) -> Result<()> {
        let core = Arc::clone(&self.core);
        let mut in_step = core.stores[self.store].in_step.write();
        let fate = match self.store().backend.commit(self.head, &commit.batch).map_err(from_store)? {
            Outcome::Committed => Ok(true),
            Outcome::Conflict => return Err(foreign_commit()),
            Outcome::Unknown => self.fate_of(&commit.batch, &commit.batch),
        };
        if let Err(error) = fate {
            tracing::error!(%error, "a commit's fate is unknown");
            (self.in_doubt, *in_step) = (Some(commit), false);
            return Err(Error::unavailable(format!(
                "the write may or may not be stored; send it again under the same request_key ({})",
                error.message,
            )));
        }
        self.apply(commit);
        Ok(())
    }

    /// Learns the fate of the commit in doubt by trying to take its place with an empty one.
    pub fn settle_doubt(&mut self) -> Result<()> {
        let Some(commit) = &self.in_doubt else { return Ok(()) };
        let core = Arc::clone(&self.core);
        let mut in_step = core.stores[self.store].in_step.write();
        let fence = Batch { id: commit.batch.id ^ 1, only_deletes: true, ..Batch::default() };
        let happened = self.fate_of(&commit.batch, &fence)?;
        match self.in_doubt.take() {
            Some(commit) if happened => self.apply(commit),
            _ => self.advance(&fence),
        }
        *in_step = true;
        Ok(())
    }

    /// Sends `probe` at the same head, and tells whether `batch` is the commit that follows that head.
    fn fate_of(&self, batch: &Batch, probe: &Batch) -> Result<bool> {
        let backend = &self.store().backend;
        let follower = match backend.commit(self.head, probe).map_err(from_store)? {
            Outcome::Committed => probe.id,
            Outcome::Unknown => return Err(Error::unavailable("the backend cannot finish a commit")),
            Outcome::Conflict => {
                let changes = backend.changes(self.head.revision, 1).map_err(from_store)?.unwrap_or_default();
                changes.first().ok_or_else(foreign_commit)?.head.commit
            }
        };
        if follower == batch.id || follower == probe.id {
            Ok(follower == batch.id)
        } else {
            Err(foreign_commit())
        }
    }

    /// `None` if the group changes nothing.
    fn seal(&self, group: Vec<Staged>) -> Result<Option<Commit>> {
        let with_agenda = |staged: Staged| {
            let agenda = Agenda::after(
                &self.core,
                self.store(),
                &staged,
                &staged.user.index.read(),
                self.head.revision + 1,
            );
            let is_new =
                self.store().agenda(&agenda.user).map_or(!staged.notes.is_empty(), |old| old != agenda);
            (staged.has_records() || is_new).then_some((staged, agenda))
        };
        let group: Vec<_> = group.into_iter().filter_map(with_agenda).collect();
        if group.is_empty() {
            return Ok(None);
        }
        let current = self.store().keyring();
        let users: Vec<_> = group.iter().map(|(staged, _)| current.prefix(staged.user.id.as_str())).collect();
        let renewed = current.renewed_for(&users, self.ledger.seals);
        let mut batch = Batch {
            keyring: renewed
                .as_ref()
                .map(|keyring| Bytes::from(keyring.wrap(&self.store().master.lock()).into_bytes())),
            only_deletes: group.iter().all(|(staged, _)| staged.only_deletes()),
            ..Batch::default()
        };
        let keyring = renewed.map_or(current, Arc::new);
        let drafts = group.into_iter().map(|(staged, agenda)| {
            let vault = self.store().vault_under(&keyring, &agenda.user).ok_or_else(internal)?;
            Draft::seal(&vault, staged, agenda, &mut batch)
        });
        let drafts = drafts.collect::<Result<_>>()?;
        Ok(Some(Commit { drafts, ..self.with_ledger(batch, keyring) }))
    }

    fn with_ledger(&self, mut batch: Batch, keyring: Arc<Keyring>) -> Commit {
        batch.id = rand::random();
        let seals = self.ledger.seals + (batch.records.len() + batch.events.len() + 1) as u64;
        let mut ledger = Ledger {
            last_id: *self.core.last_id.lock(),
            seals,
            clock: self.core.clock.sight(),
            retention: Some(self.core.tuning().retention_digest),
            ..self.ledger
        };
        if seals - ledger.seals_at_trim_mark >= LOG_SEALS {
            (ledger.trim_mark, ledger.seals_at_trim_mark) = (self.head.revision, seals);
        }
        batch
            .records
            .push((Bytes::from(LEDGER_KEY), Some(vault::seal(keyring.store(), LEDGER_KEY, &ledger))));
        Commit { batch, drafts: Vec::new(), keyring, ledger, master: None, then: None }
    }

    /// The one place where a commit reaches RAM.
    fn apply(&mut self, commit: Commit) {
        if commit.ledger.trim_mark != self.ledger.trim_mark {
            self.trim_due = Some(self.ledger.trim_mark);
        }
        self.ledger = commit.ledger;
        *self.store().keyring.write() = commit.keyring;
        commit.drafts.into_iter().for_each(|draft| draft.apply(&self.core, self.store()));
        commit.master.into_iter().for_each(|master| *self.store().master.lock() = master);
        commit.then.into_iter().for_each(|then| then(&self.core, self.store()));
        self.advance(&commit.batch);
    }

    fn advance(&mut self, batch: &Batch) {
        self.head = self.head.after(batch);
        *self.store().head.lock() = self.head;
        self.core.committed.send_replace(());
    }

    pub fn trim_log(&mut self) {
        if let Some(Err(error)) = self.trim_due.take().map(|revision| self.store().trim_log(revision)) {
            tracing::warn!(%error, "the change log could not be trimmed");
        }
    }
}

fn foreign_commit() -> Error {
    Error::unavailable("another process has written to this store; restart the daemon")
}
