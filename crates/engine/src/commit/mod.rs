//! Takes a group of staged writes to the backend, and then to the indexes.

pub mod draft;

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use memoryd_protocol::{Error, Result};
use memoryd_seal::{Keyring, MasterKey, Prefix};
use memoryd_store::{Batch, Bytes, Head, Outcome};
use parking_lot::MutexGuard;

use self::draft::Draft;
use crate::agenda::Agenda;
use crate::engine::Core;
use crate::failure::{from_store, internal};
use crate::ledger::Ledger;
use crate::sharing::SHORT_TURN;
use crate::store::Store;
use crate::transaction::{Staged, Transaction};
use crate::users::User;

/// How often a commit whose answer was lost is sent again, while another daemon's turn stands in its way.
const RESENDS: usize = 10;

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

/// What the one who commits to a store must know.
pub struct Pen {
    pub ledger: Ledger,
    /// A commit that may or may not have happened. No other is made until that is known.
    in_doubt: Option<Commit>,
    trim_due: Option<u64>,
    pub is_stopped: bool,
    /// The users whose indexes take in other daemons' commits.
    pub followed: HashMap<Prefix, Weak<User>>,
}

impl Pen {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, in_doubt: None, trim_due: None, is_stopped: false, followed: HashMap::default() }
    }
}

/// How the last commit went.
#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    Nothing,
    /// Another daemon was first, and none of it is stored.
    Overtaken,
    /// It is stored, refused or in doubt, and in no case to be made again.
    Over,
}

/// Has a store's pen, for as long as it lives.
pub struct Committer<'a> {
    pub core: &'a Core,
    pub position: usize,
    pub pen: MutexGuard<'a, Pen>,
    pub sent: Sent,
    /// Whether other daemons are waiting for this one.
    pub has_turn: bool,
}

impl<'a> Committer<'a> {
    pub fn new(core: &'a Core, position: usize) -> Self {
        Self::with(core, position, core.stores[position].pen.lock())
    }

    pub fn with(core: &'a Core, position: usize, pen: MutexGuard<'a, Pen>) -> Self {
        Self { core, position, pen, sent: Sent::Nothing, has_turn: false }
    }

    pub fn store(&self) -> &'a Store {
        &self.core.stores[self.position]
    }

    fn head(&self) -> Head {
        self.store().head()
    }

    /// The revision that the next commit will have.
    pub fn stamp(&self) -> u64 {
        self.head().revision + 1
    }

    pub fn seals(&self) -> u64 {
        self.pen.ledger.seals
    }

    pub fn transaction<'t>(&'t self, user: &'t User, staged: &'t mut Staged) -> Transaction<'t> {
        let (core, store) = (self.core, self.store());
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
        let store = self.store();
        let mut in_step = store.in_step.write();
        self.sent = Sent::Over;
        let fate = match store.backend.commit(self.head(), &commit.batch).map_err(from_store)? {
            Outcome::Committed => Ok(true),
            Outcome::Conflict => Ok(false),
            Outcome::Unknown => self.commit_after_head(&commit.batch).map(|id| id == commit.batch.id),
        };
        match fate {
            Ok(true) => {
                self.has_turn = false;
                self.apply(commit);
                Ok(())
            }
            Ok(false) => {
                self.sent = Sent::Overtaken;
                Err(foreign_commit())
            }
            Err(error) => {
                tracing::error!(%error, "a commit's fate is unknown");
                // On a shared store, it is taken in like another daemon's if it did happen.
                if !store.is_shared() {
                    (self.pen.in_doubt, *in_step) = (Some(commit), false);
                }
                Err(Error::unavailable(format!(
                    "the write may or may not be stored; send it again under the same request_key ({})",
                    error.message,
                )))
            }
        }
    }

    /// Learns the fate of the commit in doubt by trying to take its place with an empty one.
    pub fn settle_doubt(&mut self) -> Result<()> {
        let Some(id) = self.pen.in_doubt.as_ref().map(|commit| commit.batch.id) else { return Ok(()) };
        let mut in_step = self.store().in_step.write();
        let fence = Batch { id: id ^ 1, only_deletes: true, ..Batch::default() };
        let follower = self.commit_after_head(&fence)?;
        if follower != id && follower != fence.id {
            return Err(foreign_commit());
        }
        match self.pen.in_doubt.take() {
            Some(commit) if follower == id => self.apply(commit),
            _ => self.advance(self.head().after(&fence)),
        }
        *in_step = true;
        Ok(())
    }

    /// Sends `probe` at the same head, and gives the id of whichever commit then follows that head.
    fn commit_after_head(&mut self, probe: &Batch) -> Result<u128> {
        let (store, head) = (self.store(), self.head());
        for _ in 0..RESENDS {
            match store.backend.commit(head, probe).map_err(from_store)? {
                Outcome::Committed => return Ok(probe.id),
                Outcome::Unknown => break,
                Outcome::Conflict => {}
            }
            match store.backend.changes(head.revision, 1).map_err(from_store)?.as_deref() {
                Some([follower, ..]) => return Ok(follower.head.commit),
                // Until some commit follows, the one in doubt still could.
                Some([]) if store.is_shared() => self.take_turn(SHORT_TURN)?,
                _ => break,
            }
        }
        Err(Error::unavailable("the backend cannot finish a commit"))
    }

    /// `None` if the group changes nothing.
    fn seal(&self, group: Vec<Staged>) -> Result<Option<Commit>> {
        let with_agenda = |staged: Staged| {
            let agenda =
                Agenda::after(self.core, self.store(), &staged, &staged.user.index.read(), self.stamp());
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
        let renewed = current.renewed_for(&users, self.seals());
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
        let ledger = Ledger {
            last_id: *self.core.last_id.lock(),
            clock: self.core.clock.sight(),
            retention: Some(self.core.tuning().retention_digest),
            ..self.pen.ledger
        };
        let ledger = ledger.enter(&mut batch, &keyring, self.head().revision);
        Commit { batch, drafts: Vec::new(), keyring, ledger, master: None, then: None }
    }

    /// Where a commit of this daemon's reaches RAM.
    fn apply(&mut self, commit: Commit) {
        if commit.ledger.trim_mark != self.pen.ledger.trim_mark {
            self.pen.trim_due = Some(self.pen.ledger.trim_mark);
        }
        self.pen.ledger = commit.ledger;
        *self.store().keyring.write() = commit.keyring;
        commit.drafts.into_iter().for_each(|draft| draft.apply(self.core, self.store()));
        commit.master.into_iter().for_each(|master| *self.store().master.lock() = master);
        commit.then.into_iter().for_each(|then| then(self.core, self.store()));
        self.advance(self.head().after(&commit.batch));
    }

    pub fn advance(&mut self, head: Head) {
        *self.store().head.lock() = head;
        self.core.committed.send_replace(());
    }

    pub fn trim_log(&mut self) {
        if let Some(Err(error)) = self.pen.trim_due.take().map(|revision| self.store().trim_log(revision)) {
            tracing::warn!(%error, "the change log could not be trimmed");
        }
    }
}

fn foreign_commit() -> Error {
    Error::unavailable(
        "another daemon has written to this store, which cannot be shared; stop it, and restart this one",
    )
}
