//! Sends a [guarded](crate::commit::guards) commit, and finds its result if the answer is lost.

use memoryd_protocol::Result;
use memoryd_records::{SHORT_LEASE, from_store};
use memoryd_store::{Batch, Guard, GuardedCommits, GuardedOutcome, Head};

use super::{Committer, RESENDS, Sent, cannot_finish, foreign_commit, in_doubt};
use crate::commit::remote;
use crate::commit::sealed::SealedCommit;

impl Committer<'_> {
    pub(super) fn send_guarded(
        &mut self,
        server: &dyn GuardedCommits,
        guard: &Guard,
        commit: SealedCommit,
    ) -> Result<()> {
        let _consistency = self.guard.lock_consistency();
        let outcome = server.commit_guarded(guard, &commit.batch);
        self.sent = if outcome.is_err() && !commit.batch.only_deletes { Sent::Refused } else { Sent::Final };
        let stored = match outcome.map_err(from_store)? {
            GuardedOutcome::CommittedAfter(before) => Some((before.revision + 1, before == self.head())),
            GuardedOutcome::Conflict => None,
            GuardedOutcome::Unknown => {
                self.find_guarded(server, guard, &commit.batch).map_err(in_doubt)?.map(|it| (it, false))
            }
        };
        let Some((revision, follows_head)) = stored else {
            self.sent = Sent::GuardConflict;
            self.guarded_conflicts += 1;
            return Err(foreign_commit());
        };
        let head = Head { revision, commit: commit.batch.id };
        self.guard.state.guards.unrecorded_seals += commit.batch.seals();
        self.store().set_own_revision(revision);
        self.apply_in_ram(commit);
        if follows_head {
            self.guard.advance(head);
        } else {
            self.guard.state.guards.ahead.insert(head.commit);
        }
        Ok(())
    }

    /// Returns the revision of a guarded commit whose result was lost, or `None` if it can no longer be stored.
    fn find_guarded(
        &mut self,
        server: &dyn GuardedCommits,
        guard: &Guard,
        batch: &Batch,
    ) -> Result<Option<u64>> {
        let backend = &self.store().backend;
        let mut seen = self.head().revision;
        for _ in 0..RESENDS {
            match server.commit_guarded(guard, batch).map_err(from_store)? {
                GuardedOutcome::CommittedAfter(before) => return Ok(Some(before.revision + 1)),
                GuardedOutcome::Unknown => break,
                GuardedOutcome::Conflict => {}
            }
            while let Some(changes @ [.., last]) =
                backend.changes(seen, remote::COMMITS_AT_ONCE).map_err(from_store)?.as_deref()
            {
                seen = last.head.revision;
                for change in
                    changes.iter().filter(|it| !self.guard.state.guards.ahead.contains(&it.head.commit))
                {
                    if change.head.commit == batch.id {
                        return Ok(Some(change.head.revision));
                    }
                    if guard.records.iter().any(|(key, _)| change.keys.contains(key)) {
                        return Ok(None);
                    }
                }
            }
            // Another daemon's lease may be all that holds the commit back.
            self.guard.take_write_lease(SHORT_LEASE)?;
        }
        Err(cannot_finish())
    }
}
