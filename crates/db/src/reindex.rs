//! Puts a user's stored preferences in force, and rebuilds their index.
//!
//! That user's writes wait meanwhile, and their reads use the old index. No other user waits, even on a shared
//! store: the memories that other daemons write during a rebuild are noted, and read again at its end.

use std::sync::Arc;

use memoryd_index::{Index, Row};
use memoryd_protocol::Result;
use memoryd_records::{Policy, SHORT_LEASE};

use crate::commit::pause::{CommitPause, FollowPause, catch_up_all};
use crate::state::DbState;
use crate::users::outdated::Refresh;
use crate::users::rebuild::build_index;
use crate::users::snapshot::replay;
use crate::users::user::User;

/// After this many rounds of reading other daemons' writes, commits are paused for the last round.
const ROUNDS_BEFORE_PAUSE: usize = 8;

/// Exclusive access to a user's policy and index, with none of this daemon's commits for them under way.
pub(crate) struct Reindexer<'a> {
    db: &'a DbState,
    user: &'a User,
}

impl Reindexer<'_> {
    pub fn run(db: &DbState, user: &User, work: impl FnOnce(&Reindexer<'_>) -> Result<()>) -> Result<()> {
        let _alone = user.reindexing.lock();
        let _paused = user.pause_commits();
        work(&Reindexer { db, user })
    }

    pub fn stored_policy(&self) -> Result<Arc<Policy>> {
        self.db.read_policy(&self.user.id).map(Arc::new)
    }

    /// The index is rebuilt if the stored policy indexes differently, and some row `is_affected` by that.
    pub fn adopt_preferences(&self, is_affected: impl Fn(&Row) -> bool) -> Result<()> {
        let new = self.stored_policy()?;
        let index = self.user.index();
        let old = self.user.policy();
        let affects_all = new.field_paths != old.field_paths
            || new.retention != old.retention
            || new.indexes_values() != old.indexes_values();
        if new.index_digest != old.index_digest
            && (affects_all || index.table().all().any(|row| is_affected(&row)))
        {
            drop(index);
            return self.rebuild(new);
        }
        *self.user.policy.write() = new;
        Ok(())
    }

    pub fn rebuild(&self, policy: Arc<Policy>) -> Result<()> {
        let Self { db, user } = self;
        *user.written_remotely.lock() = Some(Default::default());
        let rebuilt = build_index(&db.stores, db.settings.model_name(), &user.id, &policy)
            .and_then(|fresh| self.install(fresh, policy));
        *user.written_remotely.lock() = None;
        user.apply_updates();
        rebuilt
    }

    fn install(&self, mut fresh: Index, policy: Arc<Policy>) -> Result<()> {
        let Self { db, user } = self;
        let take_written = || user.written_remotely.lock().as_mut().map(std::mem::take).unwrap_or_default();
        let model = db.settings.model_name();
        for _ in 0..ROUNDS_BEFORE_PAUSE {
            catch_up_all(db)?;
            let pause = FollowPause::begin(db);
            let written = take_written();
            if written.is_empty() {
                user.queue_replacement(fresh, policy);
                return Ok(());
            }
            drop(pause);
            replay(&db.stores, model, &user.id, &policy, &mut fresh, &written)?;
        }
        let _pause = CommitPause::begin(db, SHORT_LEASE)?;
        replay(&db.stores, model, &user.id, &policy, &mut fresh, &take_written())?;
        user.queue_replacement(fresh, policy);
        Ok(())
    }
}

/// Reads again whatever is marked as outdated. The caller must hold none of the user's or the stores' locks.
pub(crate) fn refresh_if_outdated(db: &DbState, user: &User) -> Result<()> {
    if !user.outdated.is_set() {
        return Ok(());
    }
    Reindexer::run(db, user, |reindexer| {
        user.outdated.clear_with(|refresh| match refresh {
            Refresh::PolicyAndIndex => reindexer.rebuild(reindexer.stored_policy()?),
            _ => reindexer.adopt_preferences(|_| true),
        })
    })
}
