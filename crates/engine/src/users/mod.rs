//! The users whose indexes are in RAM.
//!
//! Every write holds its [`User`] until it is applied, and an index is dropped only when nobody holds
//! it. So no write to a user can be under way while their index is being loaded, but for other
//! daemons' writes, which it takes in before it is used.

mod awaited;
mod load;
mod shed;
mod snapshot;
mod usage;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use foldhash::HashMap;
use memoryd_index::Index;
use memoryd_protocol::{Id, Result, UserId};
use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;

use self::awaited::Awaited;
pub use self::shed::resident_mb;
pub use self::usage::Usage;
use crate::Engine;
use crate::failure::blocking;
use crate::figures::Meters;
use crate::policy::Policy;

pub struct User {
    pub id: UserId,
    pub index: RwLock<Index>,
    /// Changed only while `writing` is held exclusively, and together with the index.
    pub policy: RwLock<Arc<Policy>>,
    /// Each write holds it shared until it is answered. To hold it alone is to have the records stand still.
    pub writing: Arc<tokio::sync::RwLock<()>>,
    /// Held while a snapshot is saved or the keys are renewed, so that no old snapshot gets a new key.
    pub saving: tokio::sync::Mutex<()>,
    pub awaited: Awaited,
    pub usage: Usage,
    pub meters: Arc<Meters>,
    /// Changes to the index that no snapshot has.
    pub unsaved: AtomicU64,
    /// Removed memories that are still linked to from another store, and whether each went on purpose.
    pub cut_elsewhere: Mutex<Vec<(Id, bool)>>,
}

impl User {
    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.read())
    }
}

struct Seat {
    user: Arc<OnceCell<Arc<User>>>,
    last_used: Instant,
}

impl Seat {
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.user) > 1 || self.user.get().is_some_and(|user| Arc::strong_count(user) > 1)
    }
}

#[derive(Default)]
pub struct Users {
    seats: Mutex<HashMap<UserId, Seat>>,
    /// Held while shedding. It has the time at which that was last logged.
    shedding: tokio::sync::Mutex<Option<Instant>>,
    /// The RAM in use when the allocator last gave back what was free.
    settled_mb: AtomicU64,
}

impl Users {
    pub fn loaded(&self) -> Vec<UserId> {
        self.seats.lock().keys().cloned().collect()
    }

    /// The user if they are loaded, without counting that as a use.
    pub fn peek(&self, id: &UserId) -> Option<Arc<User>> {
        self.seats.lock().get(id)?.user.get().cloned()
    }

    /// Keeps the user's index from being dropped, whether or not it is loaded.
    fn seat(&self, id: &UserId) -> Arc<OnceCell<Arc<User>>> {
        let (mut seats, last_used) = (self.seats.lock(), Instant::now());
        let seat = seats.entry(id.clone()).or_insert_with(|| Seat { user: Arc::default(), last_used });
        seat.last_used = last_used;
        Arc::clone(&seat.user)
    }
}

impl Engine {
    pub(crate) async fn user(&self, id: &UserId) -> Result<Arc<User>> {
        let load = async || {
            self.shed(0).await?;
            let (core, id) = (Arc::clone(&self.core), id.clone());
            blocking(move || core.load(id)).await
        };
        self.core.users.seat(id).get_or_try_init(load).await.cloned()
    }
}
