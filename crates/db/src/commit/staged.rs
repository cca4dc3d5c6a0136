//! One user's changes, sealed and ready to join a commit.

use std::sync::Arc;

use memoryd_protocol::{Error, Millis, Result};
use memoryd_records::{PendingWork, RecordKind, Store, internal, numbered};
use memoryd_store::Batch;

use super::pending_work::pending_work_after;
use super::queue::Weighed;
use super::sealed::{SealedChanges, seal_changes};
use crate::settings::Settings;
use crate::transaction::changes::PendingChanges;
use crate::users::edits::Edits;
use crate::users::user::User;

/// What a group of writes depends on that can change while it runs. It changes only under a commit lock.
#[derive(PartialEq)]
pub(crate) struct Premises {
    foreign_commits: u64,
    key_generation: u64,
    pending_work: Option<PendingWork>,
}

impl Premises {
    pub fn of(store: &Store, user: &User) -> Self {
        Self {
            foreign_commits: user.foreign_commits(),
            key_generation: store.keys.of_user(&user.id).1.generation(),
            pending_work: store.pending_work(&user.id),
        }
    }
}

/// What became of staged changes.
#[derive(Clone)]
pub(crate) enum Verdict {
    Committed,
    /// Their premises no longer hold, so the writes must run again.
    Outdated,
    /// The backend refused a batch that adds data, and may still accept one that only deletes.
    Refused(Error),
    Failed(Error),
}

pub(crate) struct StagedChanges {
    pub user: Arc<User>,
    premises: Premises,
    /// The user's part of the batch, without their pending work. It is `None` if the writes changed nothing.
    sealed: Option<(Batch, SealedChanges)>,
    changes_memories: bool,
    bytes: usize,
}

impl StagedChanges {
    pub fn seal(
        settings: &Settings,
        store: &Store,
        changes: PendingChanges,
        premises: Premises,
        now: Millis,
    ) -> Result<Self> {
        let user = Arc::clone(&changes.user);
        // The commit's revision is not known yet, but it is at least this.
        let revision = store.known_revision() + 1;
        let mut pending_work = pending_work_after(settings, store, &changes, &user.index(), revision, now);
        if !changes.memories.is_empty() {
            pending_work.last_id = Some(user.ids.last());
        }
        let changes_memories = pending_work.last_change == revision;
        let is_new = match &premises.pending_work {
            Some(old) => *old != pending_work,
            None => !changes.pending_work_edits.is_empty(),
        };
        if !changes.has_records() && !is_new {
            return Ok(Self { user, premises, sealed: None, changes_memories, bytes: 0 });
        }
        let user_records = store.user_records(&user.id);
        let has_preferences = changes.records.contains_key(&(RecordKind::Preferences, numbered(0)));
        let mut batch = Batch { only_deletes: changes.only_deletes(), ..Batch::default() };
        let edits = Edits::new(seal_changes(store, &user_records, changes, &mut batch)?);
        let sealed = SealedChanges { user: Arc::clone(&user), edits, pending_work, has_preferences };
        Ok(Self {
            user,
            premises,
            changes_memories,
            bytes: batch.value_bytes(),
            sealed: Some((batch, sealed)),
        })
    }

    /// Returns whether the writes would do the same if they ran now. The caller must hold the commit lock.
    pub fn is_current(&self, store: &Store) -> bool {
        self.premises == Premises::of(store, &self.user) && !self.user.outdated.is_set()
    }

    pub fn edits(&self) -> Option<Edits> {
        self.sealed.as_ref().map(|(_, sealed)| sealed.edits.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.sealed.is_none()
    }

    /// Adds the records to a batch whose commit will have `revision`, or a higher one if it is guarded.
    pub fn add_to(&mut self, store: &Store, batch: &mut Batch, revision: u64) -> Result<SealedChanges> {
        // Only on a shared store can a conflict make the records needed again.
        let sealed = if store.is_shared() { self.sealed.clone() } else { self.sealed.take() };
        let (own, mut sealed) = sealed.ok_or_else(internal)?;
        if self.changes_memories {
            sealed.pending_work.last_change = revision;
        }
        batch.records.push(store.user_records(&self.user.id).seal_pending_work(&sealed.pending_work));
        batch.records.extend(own.records);
        batch.events.extend(own.events);
        batch.graph.put.extend(own.graph.put);
        batch.graph.removed.extend(own.graph.removed);
        batch.graph.released.extend(own.graph.released);
        batch.only_deletes &= own.only_deletes;
        Ok(sealed)
    }
}

impl Weighed for StagedChanges {
    fn bytes(&self) -> usize {
        self.bytes
    }
}
