//! Several daemons on one server.
//!
//! A commit names the head that it was made at, so the server accepts only one that has seen all the
//! others. A daemon follows the change log ([`news`]), and runs a write again if it was overtaken
//! ([`turns`]). Leases decide who does the background work ([`duties`]); nothing else rests on them.

mod duties;
mod news;
mod turns;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use memoryd_protocol::Result;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::task::TaskTracker;

pub use self::duties::Duty;
pub use self::turns::{LONG_TURN, SHORT_TURN, wait_for_turn};
use crate::Engine;
use crate::commit::{Committer, Pen};
use crate::engine::Core;
use crate::failure::{blocking, from_store};

/// How often the server is asked for its head.
const FOLLOW_EVERY: Duration = Duration::from_millis(100);
/// A daemon that has not heard from the server for this long asks it before it answers.
const RECENT: Duration = Duration::from_millis(800);

/// How much of what other daemons have written a request must see.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Any,
    /// The tokens of a second ago.
    RecentRights,
    /// All of a second ago.
    Recent,
    Now,
}

/// This daemon's part in a shared store.
#[derive(Default)]
pub struct Presence {
    /// It has every commit that was acknowledged before this.
    heard_at: Mutex<Option<Instant>>,
    duties: [AtomicBool; Duty::ALL.len()],
}

impl Core {
    pub fn is_shared(&self) -> bool {
        self.stores.iter().any(|store| store.is_shared())
    }

    /// Takes in all that other daemons have committed.
    pub fn catch_up(&self) -> Result<()> {
        (0..self.stores.len()).try_for_each(|position| self.catch_up_with(position))
    }

    fn catch_up_with(&self, position: usize) -> Result<()> {
        let (store, asked_at) = (&self.stores[position], Instant::now());
        let Some(presence) = &store.presence else { return Ok(()) };
        let known = store.head();
        if store.backend.head().map_err(from_store)? != known {
            Committer::new(self, position).catch_up()?;
        }
        let mut heard_at = presence.heard_at.lock();
        *heard_at = heard_at.max(Some(asked_at));
        Ok(())
    }

    /// Keeps other daemons' commits out of the indexes. If there can be any, it stops this one's too.
    pub fn stop_following(&self) -> Vec<MutexGuard<'_, Pen>> {
        self.stores.iter().filter(|_| self.is_shared()).map(|store| store.pen.lock()).collect()
    }
}

impl Engine {
    /// Fails rather than let a request see less than `freshness`.
    pub async fn catch_up_to(&self, freshness: Freshness) -> Result<()> {
        for (position, store) in self.core.stores.iter().enumerate() {
            let Some(presence) = &store.presence else { continue };
            let is_old = presence.heard_at.lock().is_none_or(|heard_at| heard_at.elapsed() > RECENT);
            let must_ask = match freshness {
                Freshness::Any => false,
                Freshness::RecentRights => is_old && position == self.core.store_of_preferences(),
                Freshness::Recent => is_old,
                Freshness::Now => true,
            };
            if must_ask {
                let core = Arc::clone(&self.core);
                blocking(move || core.catch_up_with(position)).await?;
            }
        }
        Ok(())
    }
}

pub fn start(engine: &Engine, running: &TaskTracker) {
    for position in (0..engine.core.stores.len()).filter(|&at| engine.core.stores[at].is_shared()) {
        running.spawn(follow(engine.clone(), position));
        running.spawn(duties::keep(engine.clone(), position));
    }
}

async fn follow(engine: Engine, position: usize) {
    let (stopping, mut is_lost) = (&engine.core.stopping, false);
    while !stopping.is_cancelled() {
        let core = Arc::clone(&engine.core);
        let outcome = blocking(move || core.catch_up_with(position)).await;
        match (&outcome, std::mem::replace(&mut is_lost, outcome.is_err())) {
            (Err(error), false) => tracing::warn!(%error, "the shared store cannot be followed"),
            (Ok(()), true) => tracing::info!("the shared store is followed again"),
            _ => {}
        }
        let store = &engine.core.stores[position];
        let name = if position == 0 { "sharing".into() } else { format!("sharing_{}", store.tiers[0]) };
        engine.report_task(&name, outcome.map(|()| duties::describe(store)).map_err(|error| error.message));
        stopping.run_until_cancelled(tokio::time::sleep(FOLLOW_EVERY)).await;
    }
}
