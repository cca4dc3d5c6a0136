//! A daemon that is overtaken has the others wait, so that a slow write is not starved by quick ones.

use std::time::{Duration, Instant};

use memoryd_protocol::Result;
use memoryd_store::{Backend, WRITE_LEASE};
use parking_lot::RwLockReadGuard;

use crate::commit::{Committer, Sent};
use crate::engine::Core;
use crate::failure::{from_store, too_busy};

/// How long the others wait for a daemon that dies in its turn.
pub const SHORT_TURN: Duration = Duration::from_secs(2);
pub const LONG_TURN: Duration = Duration::from_secs(20);
/// How long a write waits for its turn, and how long it goes on trying.
const PATIENCE: Duration = Duration::from_secs(30);
const ASK_EVERY: std::ops::Range<Duration> = Duration::from_micros(250)..Duration::from_millis(20);

/// The turn ends with this daemon's next commit, or after `time`.
pub fn wait_for_turn(backend: &dyn Backend, time: Duration) -> Result<()> {
    let (Some(leases), started) = (backend.leases(), Instant::now()) else { return Ok(()) };
    while !leases.lease(WRITE_LEASE, time).map_err(from_store)? {
        if started.elapsed() > PATIENCE {
            return Err(too_busy());
        }
        std::thread::sleep((started.elapsed() / 16).clamp(ASK_EVERY.start, ASK_EVERY.end));
    }
    Ok(())
}

impl Committer<'_> {
    pub fn take_turn(&mut self, time: Duration) -> Result<()> {
        wait_for_turn(&*self.store().backend, time)?;
        self.has_turn = true;
        Ok(())
    }

    /// Runs `attempt` until no other daemon has committed between its look at the store and its end.
    pub fn until_first<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (store, mut first_lost_at) = (self.store(), None);
        loop {
            let began = Instant::now();
            self.sent = Sent::Nothing;
            let outcome = attempt(self);
            let is_final = match self.sent {
                _ if !store.is_shared() => true,
                Sent::Over => true,
                Sent::Overtaken => false,
                // A refusal, or a write that changes nothing, must not rest on an old view either.
                Sent::Nothing => store.backend.head().map_err(from_store)? == store.head(),
            };
            if is_final {
                return outcome;
            }
            if first_lost_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return Err(too_busy());
            }
            self.take_turn(LONG_TURN.min(SHORT_TURN + 4 * began.elapsed()))?;
            self.catch_up()?;
        }
    }
}

impl Drop for Committer<'_> {
    fn drop(&mut self) {
        if self.has_turn {
            self.store().lease(WRITE_LEASE, Duration::ZERO).ok();
        }
    }
}

/// While it lives, records and indexes are in step, and commits wait.
pub struct Still<'a> {
    gates: Vec<RwLockReadGuard<'a, bool>>,
    turns: Vec<Committer<'a>>,
}

impl Still<'_> {
    /// False while a commit's fate is unknown.
    pub fn is_in_step(&self) -> bool {
        self.gates.iter().all(|in_step| **in_step)
    }

    /// Whether another daemon has committed all the same, as it can at the start of a turn or after its end.
    pub fn has_moved(&self) -> Result<bool> {
        self.turns.iter().map(Committer::store).try_fold(false, |has_moved, store| {
            Ok(has_moved || store.backend.head().map_err(from_store)? != store.head())
        })
    }
}

impl Core {
    pub fn hold_still(&self, time: Duration) -> Result<Still<'_>> {
        let mut turns = Vec::new();
        for position in (0..self.stores.len()).filter(|&at| self.stores[at].is_shared()) {
            let mut committer = Committer::new(self, position);
            committer.take_turn(time)?;
            committer.catch_up()?;
            turns.push(committer);
        }
        Ok(Still { gates: self.stores.iter().map(|store| store.in_step.read()).collect(), turns })
    }
}
