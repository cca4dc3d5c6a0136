//! The users whose indexes are in RAM.
//!
//! Every write holds its [`User`] until it is applied, and an index is dropped only when nobody holds
//! it. So no write to a user can be under way while their index is being loaded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use memoryd_index::{Entry, Index, Vectors};
use memoryd_protocol::{Result, UserId};
use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;

use crate::awaited::Awaited;
use crate::engine::Core;
use crate::failure::blocking;
use crate::record::Record;
use crate::vault::Shelf;

const IDLE: Duration = Duration::from_secs(30 * 60);
/// Beyond this many, the longest idle are dropped early.
const MOST_LOADED: usize = 1024;

pub struct User {
    pub id: UserId,
    pub index: RwLock<Index>,
    pub awaited: Awaited,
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
pub struct Users(Mutex<HashMap<UserId, Seat>>);

impl Users {
    /// Freeing a large index takes a while, so this is not for an async worker thread.
    pub fn drop_idle(&self) {
        let mut seats = self.0.lock();
        let mut idle: Vec<_> = seats
            .iter()
            .filter(|(_, seat)| !seat.is_held())
            .map(|(id, seat)| (seat.last_used, id.clone()))
            .collect();
        idle.sort_unstable_by_key(|(last_used, _)| *last_used);
        let excess = seats.len().saturating_sub(MOST_LOADED);
        let going = idle
            .iter()
            .enumerate()
            .take_while(|(rank, (last_used, _))| *rank < excess || last_used.elapsed() > IDLE);
        let gone: Vec<_> = going.map(|(_, (_, id))| seats.remove(id)).collect();
        drop(seats);
        drop(gone);
    }
}

impl Core {
    pub async fn user(self: &Arc<Self>, id: &UserId) -> Result<Arc<User>> {
        let cell = {
            let (mut seats, last_used) = (self.users.0.lock(), Instant::now());
            let seat = seats.entry(id.clone()).or_insert_with(|| Seat { user: Arc::default(), last_used });
            seat.last_used = last_used;
            Arc::clone(&seat.user)
        };
        let load = || {
            let (core, id) = (Arc::clone(self), id.clone());
            blocking(move || core.load(id).map(Arc::new))
        };
        cell.get_or_try_init(load).await.cloned()
    }

    fn load(&self, id: UserId) -> Result<User> {
        let mut index = Index::default();
        for vault in self.stores.iter().filter_map(|store| store.vault(&id)) {
            vault.each(Shelf::Fields, |_, record: Record| {
                index.put(Entry { row: record.row(), terms: record.terms(), vectors: Vectors::None });
            })?;
            vault.each_vectors(|memory, vectors| {
                // Another model's vectors are left out, which puts their memories back in the backlog.
                if vectors.is_own() || vectors.model == self.embedder.name() {
                    index.set_vectors(memory, vectors.codes()?);
                }
                Ok(())
            })?;
        }
        let awaited = Awaited::default();
        awaited.update(&index, &[]);
        Ok(User { id, index: RwLock::new(index), awaited })
    }
}
