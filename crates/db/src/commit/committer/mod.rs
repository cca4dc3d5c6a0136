//! Commits sealed changes to the backend, and queues them for the indexes.
//!
//! Every user waits for this work, so it must never lock an index or process a memory's content.

mod guarded;

use std::sync::Arc;
use std::time::{Duration, Instant};

use memoryd_protocol::{Error, Result};
use memoryd_records::{
    AccessTable, LEASE_TIMEOUT, LONG_LEASE, SHORT_LEASE, Store, StoreMeta, daemon_stopping, from_store,
    too_busy,
};
use memoryd_seal::{Keyring, MasterKey};
use memoryd_store::{Batch, Bytes, Head, Outcome};

use super::lock::CommitGuard;
use super::remote;
use super::sealed::SealedCommit;
use super::staged::{StagedChanges, Verdict};
use crate::runtime::or_abort;
use crate::settings::Settings;
use crate::state::DbState;
use crate::users::outdated::Refresh;

/// The most times that a commit with an unknown result is sent, while another daemon's lease blocks it.
const RESENDS: usize = 10;
/// After this many conflicts, a guarded commit gives way to an ordinary one under the write lease.
const GUARDED_TRIES: u32 = 6;
/// After its second conflict, a guarded commit waits this long, and then twice as long each time.
const GUARDED_PAUSE: Duration = Duration::from_micros(250);

/// A change to the store's own records, outside any user's transaction.
#[derive(Default)]
pub struct StoreEdit {
    pub keyring: Option<Keyring>,
    /// The master key that wraps the keyring from now on.
    pub master: Option<MasterKey>,
    pub access: Option<AccessTable>,
    /// Backend keys with their sealed records. `None` deletes.
    pub records: Vec<(Bytes, Option<Bytes>)>,
}

/// What the current attempt has sent to the backend.
#[derive(Clone, Copy)]
enum Sent {
    Nothing,
    /// Another daemon committed first, so nothing was stored.
    Conflict,
    /// The guard failed, or another daemon holds the write lease. Nothing was stored.
    GuardConflict,
    /// The backend refused a batch that does more than delete.
    Refused,
    /// The commit is stored, refused or in doubt. It must not be repeated.
    Final,
}

/// Exclusive access to one store. It holds the commit lock for as long as it lives.
pub struct Committer<'a> {
    guard: CommitGuard<'a>,
    sent: Sent,
    guarded_conflicts: u32,
}

impl<'a> Committer<'a> {
    pub(crate) fn new(guard: CommitGuard<'a>) -> Self {
        Self { guard, sent: Sent::Nothing, guarded_conflicts: 0 }
    }

    pub fn store(&self) -> &'a Store {
        self.guard.store()
    }

    pub fn settings(&self) -> &'a Settings {
        &self.guard.db.settings
    }

    fn head(&self) -> Head {
        self.store().head()
    }

    pub fn next_revision(&self) -> u64 {
        self.head().revision + 1
    }

    /// Returns how many records the store has ever sealed.
    pub fn seals(&self) -> u64 {
        self.guard.state.meta.seals
    }

    /// Runs `work` between two commits, with no commit in doubt. `work` may make one commit.
    pub(crate) fn exclusive<T>(
        db: &'a DbState,
        store: usize,
        work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut committer = Self::new(CommitGuard::lock(db, store));
        if committer.guard.state.is_stopped {
            return Err(daemon_stopping());
        }
        or_abort(|| committer.resolve_doubt().and_then(|()| committer.retry_on_conflict(work)))
    }

    /// Repeats `attempt` until one run completes without another daemon committing during it.
    fn retry_on_conflict<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let store = self.store();
        let mut first_conflict_at = None;
        loop {
            let began = Instant::now();
            self.sent = Sent::Nothing;
            let outcome = attempt(self);
            let is_final = match self.sent {
                _ if !store.is_shared() => true,
                Sent::Final | Sent::Refused => true,
                Sent::Conflict | Sent::GuardConflict => false,
                // A refused write, or one that changes nothing, must not be based on stale data either.
                Sent::Nothing => store.is_current()?,
            };
            if is_final {
                return outcome;
            }
            if first_conflict_at.get_or_insert_with(Instant::now).elapsed() > LEASE_TIMEOUT {
                return Err(too_busy());
            }
            // Taking the lease would make every other daemon's guarded commit fail too.
            if !matches!(self.sent, Sent::GuardConflict) {
                self.guard.take_write_lease(LONG_LEASE.min(SHORT_LEASE + 4 * began.elapsed()))?;
            } else if let Some(doublings) = self.guarded_conflicts.checked_sub(2) {
                std::thread::sleep(GUARDED_PAUSE * (1 << doublings));
            }
            remote::catch_up(&mut self.guard)?;
        }
    }

    /// Makes one commit of all the changes whose premises still hold, and returns a verdict for each.
    pub(crate) fn commit_staged(mut self, mut group: Vec<StagedChanges>) -> Vec<Verdict> {
        let store = self.store();
        let mut are_current = vec![true; group.len()];
        let attempt = |committer: &mut Self| {
            let mut current = Vec::new();
            for (staged, is_current) in group.iter_mut().zip(&mut are_current) {
                *is_current &= staged.is_current(store);
                if *is_current && !staged.is_empty() {
                    current.push(staged);
                }
            }
            if current.is_empty() {
                return Ok(());
            }
            committer.send_merged(current)
        };
        let verdict = match or_abort(|| self.resolve_doubt().and_then(|()| self.retry_on_conflict(attempt))) {
            Ok(()) => Verdict::Committed,
            Err(error) if matches!(self.sent, Sent::Refused) => Verdict::Refused(error),
            Err(error) => Verdict::Failed(error),
        };
        // Writes that run again renew the lease and then release it, so no other daemon may get in between.
        self.guard.has_write_lease &= !are_current.contains(&false);
        let verdict_if = |is_current| if is_current { verdict.clone() } else { Verdict::Outdated };
        are_current.into_iter().map(verdict_if).collect()
    }

    pub fn commit_edit(&mut self, edit: StoreEdit) -> Result<()> {
        let StoreEdit { keyring, master, access, mut records } = edit;
        let must_wrap = keyring.is_some() || master.is_some();
        let keyring = keyring.map_or_else(|| self.store().keyring(), Arc::new);
        records.extend(access.as_ref().map(|access| access.seal(&keyring)));
        let wrap = || match &master {
            Some(master) => keyring.wrap(master).into_bytes().into(),
            None => self.store().keys.wrap(&keyring),
        };
        // A full disk must not prevent revoking a token or destroying a key.
        let batch = Batch { records, keyring: must_wrap.then(wrap), only_deletes: true, ..Batch::default() };
        self.send(SealedCommit { master, access, ..self.with_meta(batch, keyring) })
    }

    fn send_merged(&mut self, group: Vec<&mut StagedChanges>) -> Result<()> {
        let store = self.store();
        let current = store.keyring();
        let users: Vec<_> = group.iter().map(|staged| store.keys.of_user(&staged.user.id)).collect();
        let renewed = current.with_keys_for(&users, self.seals());
        let wrapped = renewed.as_ref().map(|keyring| store.keys.wrap(keyring));
        let keyring = renewed.map_or(current, Arc::new);
        let mut batch = Batch { keyring: wrapped, only_deletes: true, ..Batch::default() };
        let revision = store.known_revision();
        let sealed = group.into_iter().map(|staged| staged.add_to(store, &mut batch, revision + 1));
        let users = sealed.collect::<Result<_>>()?;

        let state = &self.guard.state;
        let may_guard = !self.guard.has_write_lease && self.guarded_conflicts < GUARDED_TRIES;
        let guard = || state.guards.guard_of(&batch, revision, &state.meta, &self.current_meta());
        match store.backend.guarded().filter(|_| may_guard).and_then(|server| Some((server, guard()?))) {
            Some((server, guard)) => {
                batch.id = rand::random();
                let commit =
                    SealedCommit { batch, users, keyring, meta: state.meta, master: None, access: None };
                self.send_guarded(server, &guard, commit)
            }
            None => self.send(SealedCommit { users, ..self.with_meta(batch, keyring) }),
        }
    }

    fn current_meta(&self) -> StoreMeta {
        StoreMeta {
            clock: self.guard.db.clock.observe(),
            retention: Some(self.settings().config().retention_digest),
            ..self.guard.state.meta
        }
    }

    fn with_meta(&self, mut batch: Batch, keyring: Arc<Keyring>) -> SealedCommit {
        let seals = self.seals() + self.guard.state.guards.unrecorded_seals;
        let meta =
            StoreMeta { seals, ..self.current_meta() }.add_to(&mut batch, &keyring, self.head().revision);
        SealedCommit { batch, users: Vec::new(), keyring, meta, master: None, access: None }
    }

    fn send(&mut self, commit: SealedCommit) -> Result<()> {
        let store = self.store();
        let mut is_consistent = self.guard.lock_consistency();
        let outcome = store.backend.commit(self.head(), &commit.batch);
        self.sent = if outcome.is_err() && !commit.batch.only_deletes { Sent::Refused } else { Sent::Final };
        let is_stored = match outcome.map_err(from_store)? {
            Outcome::Committed => Ok(true),
            Outcome::Conflict => Ok(false),
            Outcome::Unknown => self.commit_after_head(&commit.batch).map(|id| id == commit.batch.id),
        };
        match is_stored {
            Ok(true) => {
                self.guard.has_write_lease = false;
                self.apply(commit);
                Ok(())
            }
            Ok(false) => {
                self.sent = Sent::Conflict;
                Err(foreign_commit())
            }
            Err(error) => {
                // On a shared store, a commit that did succeed is later applied like any remote commit.
                if !store.is_shared() {
                    self.guard.state.in_doubt = Some(commit);
                    *is_consistent = false;
                }
                Err(in_doubt(error))
            }
        }
    }

    /// Finds out whether the commit in doubt was stored, by racing an empty commit at the same head.
    fn resolve_doubt(&mut self) -> Result<()> {
        let Some(id) = self.guard.state.in_doubt.as_ref().map(|commit| commit.batch.id) else {
            return Ok(());
        };
        let mut is_consistent = self.guard.lock_consistency();
        let fence = Batch { id: id ^ 1, only_deletes: true, ..Batch::default() };
        let next = self.commit_after_head(&fence)?;
        if next != id && next != fence.id {
            return Err(foreign_commit());
        }
        match self.guard.state.in_doubt.take() {
            Some(commit) if next == id => self.apply_late(commit),
            _ => self.guard.advance(self.head().after(&fence)),
        }
        *is_consistent = true;
        Ok(())
    }

    /// Sends `probe` at the current head, and returns the id of whichever commit follows that head.
    fn commit_after_head(&mut self, probe: &Batch) -> Result<u128> {
        let store = self.store();
        let head = self.head();
        for _ in 0..RESENDS {
            match store.backend.commit(head, probe).map_err(from_store)? {
                Outcome::Committed => return Ok(probe.id),
                Outcome::Unknown => break,
                Outcome::Conflict => {}
            }
            match store.backend.changes(head.revision, 1).map_err(from_store)?.as_deref() {
                Some([next, ..]) => return Ok(next.head.commit),
                // Until some commit follows the head, the one in doubt could still be stored.
                Some([]) if store.is_shared() => self.guard.take_write_lease(SHORT_LEASE)?,
                _ => break,
            }
        }
        Err(cannot_finish())
    }

    /// Applies a commit whose writers have given up on it, and may have run later writes without it.
    fn apply_late(&mut self, commit: SealedCommit) {
        let users: Vec<_> =
            commit.users.iter().map(|it| (Arc::clone(&it.user), it.has_preferences)).collect();
        self.apply(commit);
        for (user, has_preferences) in users {
            if has_preferences {
                user.outdated.set(Refresh::Policy);
            }
            user.count_foreign_commit();
            self.guard.db.spawn(move |_| user.apply_updates());
        }
    }

    /// Applies a durable commit that this daemon made at the head.
    fn apply(&mut self, commit: SealedCommit) {
        let head = self.head().after(&commit.batch);
        self.guard.state.guards.unrecorded_seals = 0;
        self.apply_in_ram(commit);
        self.guard.advance(head);
    }

    fn apply_in_ram(&mut self, commit: SealedCommit) {
        let db = self.guard.db;
        let store = self.store();
        let state = &mut self.guard.state;
        if commit.meta.trim_mark != state.meta.trim_mark {
            *db.locks[self.guard.position].trim_due.lock() = Some(state.meta.trim_mark);
        }
        state.meta = commit.meta;
        if store.backend.guarded().is_some() {
            state.guards.note_commit(&commit.batch);
        }
        store.keys.set_keyring(commit.keyring);
        store.damaged.remove(commit.batch.records.iter().map(|(key, _)| key));
        for user in commit.users {
            user.queue_edits(&db.cache, |pending_work| self.guard.publish_pending_work(pending_work));
        }
        if let Some(master) = commit.master {
            store.keys.set_master(master);
        }
        if let Some(access) = commit.access {
            db.settings.set_access(access);
        }
    }
}

fn foreign_commit() -> Error {
    Error::unavailable(
        "another daemon has written to this store, which cannot be shared; stop it, and restart this one",
    )
}

fn cannot_finish() -> Error {
    Error::unavailable("the backend cannot finish a commit")
}

/// Logs that a commit's result is unknown, and returns the error for its writers.
fn in_doubt(error: Error) -> Error {
    tracing::error!(%error, "the result of a commit is unknown");
    Error::unavailable(format!(
        "the write may or may not be stored; send it again under the same request_key ({})",
        error.message,
    ))
}
