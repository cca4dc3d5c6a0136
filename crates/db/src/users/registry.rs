//! Tracks which users are loaded.
//!
//! Every write holds its [`User`] until it is applied, and a user is evicted only when nothing holds them.
//! So no local write to a user can be under way during their load.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use memoryd_protocol::UserId;
use parking_lot::Mutex;

use super::user::User;

/// A user's place in the registry. Holding it prevents eviction, even before the user is loaded.
#[derive(Default)]
pub(crate) struct UserSlot {
    pub user: OnceLock<Arc<User>>,
    /// Held for the whole of a load, so that a user is never loaded twice at once.
    pub loading: Arc<tokio::sync::Mutex<()>>,
}

struct Registered {
    slot: Arc<UserSlot>,
    last_used: Instant,
}

impl Registered {
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.slot) > 1
            || self.slot.user.get().is_some_and(|user| Arc::strong_count(user) > 1)
    }
}

#[derive(Default)]
pub(crate) struct UserRegistry(Mutex<HashMap<UserId, Registered>>);

impl UserRegistry {
    /// Returns the users who are loaded or being loaded.
    pub fn ids(&self) -> Vec<UserId> {
        self.0.lock().keys().cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// Returns the user if they are loaded, without counting that as a use.
    pub fn peek(&self, id: &UserId) -> Option<Arc<User>> {
        self.0.lock().get(id)?.slot.user.get().cloned()
    }

    /// Returns the user's slot, which is created if needed, and counts that as a use.
    pub fn slot(&self, id: &UserId) -> Arc<UserSlot> {
        let mut users = self.0.lock();
        let last_used = Instant::now();
        let entry = users.entry(id.clone()).or_insert_with(|| Registered { slot: Arc::default(), last_used });
        entry.last_used = last_used;
        Arc::clone(&entry.slot)
    }

    /// Returns the users that nothing holds, longest idle first.
    ///
    /// The most recently used one is left out until it has been idle for `max_idle`. An index that is too
    /// large for the RAM limit is still better kept than loaded for every request.
    pub fn idle(&self, max_idle: Duration) -> Vec<(Instant, UserId)> {
        let users = self.0.lock();
        let latest = users.values().map(|entry| entry.last_used).max();
        let idle = users.iter().filter(|(_, entry)| {
            !entry.is_held() && (Some(entry.last_used) != latest || entry.last_used.elapsed() > max_idle)
        });
        let mut idle: Vec<_> = idle.map(|(id, entry)| (entry.last_used, id.clone())).collect();
        idle.sort_unstable_by_key(|(last_used, _)| *last_used);
        idle
    }

    pub fn remove_unless_held(&self, id: &UserId) {
        let mut users = self.0.lock();
        let removed = users.get(id).is_some_and(|entry| !entry.is_held()).then(|| users.remove(id));
        // Freeing an index is slow, so it must not happen under the lock.
        drop(users);
        drop(removed);
    }
}
